"""The least that a project adds to use agentkit: one agents.py with one tool."""
