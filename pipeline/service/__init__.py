"""The loops of `punchlog run`."""
