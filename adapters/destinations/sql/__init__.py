"""The destination that writes to a table in PostgreSQL, MySQL, MariaDB or SQL Server."""
