"""Pure logic: no disk, network, clock or random source."""
