"""Finding machines on the office network, and what this PC can see of that network."""
