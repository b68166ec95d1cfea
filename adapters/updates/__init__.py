"""Signed updates: the manifest, the update file, and the versions on disk."""
