"""The vocabulary: punches, events, the line format, failure kinds, settings values and ports."""

VERSION = "0.1.0"
