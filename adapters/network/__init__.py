"""Sockets, HTTP transports and the naming of their failures."""
