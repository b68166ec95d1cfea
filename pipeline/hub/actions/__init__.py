"""What a person can do on the hub. Its pages and its commands share these."""
