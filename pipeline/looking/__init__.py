"""What only reads: a data folder beside its service, or logs from anywhere."""
