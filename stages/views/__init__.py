"""States -> what is shown."""
