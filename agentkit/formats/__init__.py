"""Turning a file's bytes into what a model takes. Each library is imported when a file first needs it."""
