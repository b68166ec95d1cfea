"""The hub: a self-hosted platform for many offices."""
