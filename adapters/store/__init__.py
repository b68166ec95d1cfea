"""The event log and its caches on disk."""
