"""Imported by the workers of a `--without-fence` run, which shows that the audit can fail."""

from contextlib import contextmanager

from agentkit.engine.locks import lock_conversation
from agentkit.engine.runner.claims import Claim
from agentkit.models import db


@contextmanager
def lock_without_checking(claim):
    with db.atomic():
        yield lock_conversation(claim.conversation_id)


assert hasattr(Claim, "fence")
Claim.fence = lock_without_checking
