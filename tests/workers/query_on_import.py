"""For a worker's `--include`. Like many projects' start-up code, it uses the database before any child is forked."""

from agentkit.models import Turn

Turn.objects.exists()
