"""Delivers to a destination that takes attendance records. It is loaded only for one."""
