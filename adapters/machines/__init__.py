"""Readers and decoders for each brand of attendance machine."""
