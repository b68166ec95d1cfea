"""The way in, for a machine that is read. `read` runs on a visit, from `visiting`."""
