"""Database connections, which the engine shares with the project's code. Nothing here knows a table."""
