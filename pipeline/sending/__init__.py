"""The way out. `sender` gives each machine a `turn`, in which its `outbox` logs what happens.

Frappe's turn is a `check_in_turn`, and `mending` makes a CSV file whole before each pass. The
service calls the sender from `service/sending.py`, and `sync` calls it itself.
"""
