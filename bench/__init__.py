"""Benchmarks. Each module runs with `python -m bench.NAME`."""
