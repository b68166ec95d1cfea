"""Serves the read side of ZKTeco BioTime's REST API, which many payroll connectors speak."""
