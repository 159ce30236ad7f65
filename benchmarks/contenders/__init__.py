"""Each runs the same turn in a process of its own. A peer's versions are pinned in the text file of its name."""
