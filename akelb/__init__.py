"""One BIG-IP VIP across several Kubernetes clusters."""
