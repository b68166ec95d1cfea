"""The way out. `sender` gives each machine a `turn`, in which its `outbox` logs what happens."""
