"""The setup window: its operations, its page, and the same flow in a terminal."""
