"""Whereabouts."""
