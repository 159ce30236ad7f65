import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    version: str
    format_version: int
    commit: str
    last_migration: int
    digest: str  # from `digest_in`

    def __str__(self):
        return f"{self.version}-format-{self.format_version}"

    def includes(self, migration_name):
        return int(migration_name[:4]) <= self.last_migration

    def digest_in(self, checkout):
        """Of this release's migrations and stored database, as a checkout has them."""
        migrations = [path for path in checkout.glob("agentkit/migrations/[0-9]*.py") if self.includes(path.name)]
        digest = hashlib.sha256()
        for path in [*sorted(migrations), checkout / f"tests/releases/{self.version}.sql"]:
            digest.update(path.name.encode() + path.read_bytes())
        return digest.hexdigest()[:16]


RELEASES = [
    Release("0.1.0", 1, "eb021cfc0ddcba5455211f00afe7bb0e0911887e", last_migration=1, digest="27f02303101ed94e"),
]
