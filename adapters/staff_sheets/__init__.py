"""Reads HR's spreadsheets: `staff` a list of people, and `roster` their shifts.

Both find their columns through `table`, and their dates through `dates`. A column that has no role
is never read, so a salary or a birth date goes no further than this package.
"""
