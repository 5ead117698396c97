"""Benchmarks on real servers and processes. `python -m benchmarks --help` lists them."""
