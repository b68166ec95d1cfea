"""States, now, input -> events."""
