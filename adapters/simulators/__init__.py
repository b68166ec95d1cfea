"""Simulated machines that speak the real protocols."""
