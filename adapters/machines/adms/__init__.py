"""ZKTeco ADMS push: `protocol` answers requests, and `relay` serves it on TCP."""
