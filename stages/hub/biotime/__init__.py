"""The rules of the hub's BioTime API: ids, directions, filters and the shape of each record."""
