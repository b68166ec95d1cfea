"""Writes tables as an Excel workbook that is ready to print."""
