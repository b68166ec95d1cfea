"""Exports: their zip, their signed manifest, their report, and the strict check of a chain."""
