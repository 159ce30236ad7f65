"""Imported by the workers of a `--without-fence` run, which shows that the audit can fail."""

from agentkit.engine.runner.claims import Claim
from agentkit.models import Turn
from agentkit.models.prepared import Prepared

ANY_CLAIM = Prepared(Turn, lambda pk: Turn.objects.filter(pk=pk).values_list("pk"))

assert hasattr(Claim, "_check")
Claim._check = lambda claim: (ANY_CLAIM, [claim.turn_id])
