"""The same events, in the formats that clients speak."""
