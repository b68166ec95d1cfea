"""Frappe HR. Its `settings` are read, and open a `site`."""
