"""A log with its state: a `replica` only reads it, and a `journal` is its one writer."""
