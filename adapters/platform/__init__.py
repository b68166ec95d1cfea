"""The connector's half of the platform protocol."""
