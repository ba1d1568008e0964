"""A mock BIG-IP, and real Kubernetes parts, for tests and demos."""
