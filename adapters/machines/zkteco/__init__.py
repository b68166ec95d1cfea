"""Reads ZKTeco machines by their pull protocol, on port 4370.

From the top: `reader` is what the pipeline calls. It holds a `connection`, on whose `session` it
downloads `tables`. `detection` finds a table's layout, `status_byte` finds which byte is the
status, and `records` decodes it.

`user_store` writes people, with `user_tables`, `user_records` and `uploads`, and `clearing` empties
the log. Both hold the lock in `locking`, and are loaded only when a person asks for them.
"""
