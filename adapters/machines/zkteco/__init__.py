"""The ZKTeco pull protocol, on port 4370."""
