"""The platform's rules: the hub's projectors, decisions and views."""
