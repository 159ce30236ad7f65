def printable(text: str, keep: str = "") -> str:
    """What a user or a model wrote must not be able to drive the terminal. `keep` has the controls to let through."""
    return "".join(c if c.isprintable() or c in f"{keep}\u200d" else "\ufffd" for c in text)
