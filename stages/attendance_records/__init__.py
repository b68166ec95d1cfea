"""Decides which attendance records a destination should have, and how to get there."""
