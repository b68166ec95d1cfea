"""Wires stages to adapters, and acts on their decisions."""
