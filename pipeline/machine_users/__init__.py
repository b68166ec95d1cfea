"""Adds, changes, removes, backs up and restores the people on a PC's machines."""
