"""Databases as earlier releases left them. They are never edited: later migrations must open them.

At a release, add one with `python -m tests.releases.make tests/releases/<version>.sql`.
"""
