"""The backup file of a data folder: its encryption, what goes in it, and unpacking it."""
