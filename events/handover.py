"""The takeover from an old agent."""
