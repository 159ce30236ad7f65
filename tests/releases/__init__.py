"""What has been released, and the checks that later code keeps faith with it.

At a release, commit a database made with `python -m tests.releases.make tests/releases/<version>.sql`, and then add a
line for that commit to `RELEASES` in `released.py`. Released migrations and databases are never edited.
"""
