"""Measures smolder beside its peers. The entry point is tests/bench/run."""
