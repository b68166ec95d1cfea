"""The destination that posts punches in a payroll's own shape."""
