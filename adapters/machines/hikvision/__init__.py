"""Hikvision terminals, through ISAPI."""
