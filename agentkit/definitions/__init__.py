"""What a project declares: agents, tools and their limits."""
