"""Backing up and restoring a whole data folder, for the command line and both sites."""
