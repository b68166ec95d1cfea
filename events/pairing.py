"""A PC and its platform."""
