"""Primary keys: a prefix that names the table, and 24 random hex digits."""

import secrets

LENGTH = 32


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"
