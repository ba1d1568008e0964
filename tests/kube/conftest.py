import contextlib

import pytest

from akelb_drivers.kube import KubeCluster
from akelb_drivers.kube.watch import Tuning
from tests.kube.proxy import FaultProxy

QUICK = Tuning(page_size=2, watch_timeout=1, watch_grace=2, first_backoff=0.02, longest_backoff=0.5)


@pytest.fixture
def server(clusters):
    return clusters[0]


@pytest.fixture
def cluster(server):
    with contextlib.closing(KubeCluster(server.kubeconfig, QUICK)) as cluster:
        yield cluster


@pytest.fixture
def proxy(server, tmp_path):
    with FaultProxy(server, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def proxied(proxy):
    with contextlib.closing(KubeCluster(proxy.kubeconfig, QUICK)) as cluster:
        yield cluster
