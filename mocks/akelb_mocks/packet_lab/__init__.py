"""Real packets through the mock BIG-IP, real kube-proxy and small pods, in network namespaces."""
