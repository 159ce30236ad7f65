"""Imported by the workers of a `--without-fence` run, which shows that the audit can fail."""

from agentkit.engine.runner import claims
from agentkit.models import Turn

assert hasattr(claims, "_claimed")
claims._claimed = lambda pk, token, **filters: Turn.objects.filter(pk=pk, **filters)
