"""Where machines are on the network, and what this PC can see of it."""
