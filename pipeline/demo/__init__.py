"""The whole job on a simulated office."""
