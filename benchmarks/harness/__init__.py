"""What the benchmarks share: databases, processes, a model and the report."""
