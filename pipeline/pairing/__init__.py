"""A paired PC: its line to the platform, and the loops that use it."""
