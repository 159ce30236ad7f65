"""Imported by the workers of a `--without-fence` run, which shows that the audit can fail."""

from agentkit.engine.runner import claim
from agentkit.models import Turn

assert hasattr(claim, "_claimed")
claim._claimed = lambda pk, token, **filters: Turn.objects.filter(pk=pk, **filters)
