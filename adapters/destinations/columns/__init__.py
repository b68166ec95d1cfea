"""The one way to describe columns, which the `sql`, `files` and `http` destinations share."""
