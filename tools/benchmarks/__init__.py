"""The jobs of tools/benchmark.py."""
