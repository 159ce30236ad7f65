"""Run with `python -m benchmarks [NAME ...] [--quick]`."""
