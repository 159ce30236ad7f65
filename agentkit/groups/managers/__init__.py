"""The built-in managers, one to a file."""
