"""Measures akelb against the mock BIG-IP. docs/performance.md has the method and the figures."""
