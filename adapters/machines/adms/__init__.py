"""Receives punches from ZKTeco machines that push with the ADMS protocol.

A request comes by `relay` (a port of its own) or `asgi` (the hub's web server). `protocol` answers
it, and `messages` decodes its lines. All that a machine is told besides OK is in `session`,
except the commands about people, which `user_store` gives.
"""
