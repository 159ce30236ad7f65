"""Primary keys: a prefix that names the table, and 24 random hex digits."""

import secrets

LENGTH = 32
GROUP_PREFIX = "grp_"  # a group's id also stands where an agent's name would


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


def id_from(prefix: str, hex_digest: str) -> str:
    """For a row that must be found again by what it was made from."""
    return f"{prefix}_{hex_digest[:24]}"
