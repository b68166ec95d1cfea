"""The destination that leaves files for an importer to take away."""
