"""The installed service, and the Windows installer: what builds it and what it runs."""
