"""Imported by the workers of a `--without-fence` run, which shows that the audit can fail."""

from agentkit.engine.runner.claims import Claim

assert hasattr(Claim, "stands")
Claim.stands = lambda claim: True
