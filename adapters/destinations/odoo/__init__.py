"""Delivers attendance records to Odoo."""
