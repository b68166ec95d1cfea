"""Where punches are delivered."""
