"""The running controller: caches, the queue and the reconciler."""
