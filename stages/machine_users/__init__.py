"""The rules for writing people to machines, and for backing them up."""
