"""The Kubernetes driver."""

from akelb_drivers.kube.cluster import KubeCluster
from akelb_drivers.kube.credentials import default_namespace

__all__ = ["KubeCluster", "default_namespace"]
