"""The files of old agents. Nothing here writes to them."""
