"""What a project calls. `agentkit/__init__.py` exports these."""
