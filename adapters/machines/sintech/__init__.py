"""Sintech push, read as Realand: `protocol` takes frames, and `relay` serves it on UDP."""
