"""Dahua and Intelbras terminals, through their CGI."""
