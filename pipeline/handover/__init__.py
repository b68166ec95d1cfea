"""Takes over from an old agent: the installed one, or a Frappe sync tool that was adopted."""
