"""A project that runs on every release as well as on this checkout, so it uses only what the oldest release has."""
