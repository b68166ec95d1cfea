"""The hub's own events."""
