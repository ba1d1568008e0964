"""Where the mock would send a client, read from its raw objects."""

from collections import Counter
from ipaddress import ip_address, ip_network

CLIENTS = [ip_address(each) for each in ("10.1.0.9", "192.0.2.9")]
LEGACY, OLD_SERVER = "legacy", "10.0.9.1"  # of an adopted VIP


def node_of(cluster):
    return f"10.0.0.{ord(cluster)}"


def ipv6_of(cluster):
    return f"fd00::{ord(cluster)}"


def cluster_of(node):
    if node == OLD_SERVER:
        return LEGACY
    return chr(int(node.replace(":", ".").rpartition(".")[2]))


class Monitors:
    """The mock's data plane: a member is up while its cluster has the Service and a ready pod."""

    def __init__(self, clusters):
        self._clusters = clusters

    def is_up(self, pool, address, port):
        cluster = self._clusters[cluster_of(address)]
        return any(f"_{name}_" in pool and cluster.is_ready(name) for name in cluster.services)

    def connections(self, pool, address, port):
        return 0

    def config_changed(self):
        pass


def sources(device, name):
    """Returns the source of each of a VIP's virtual servers, by its name."""
    return {
        each.name: ip_network(each.props.get("source", "0.0.0.0/0"))
        for each in device.store.table("ltm/virtual").values()
        if f"_{name}_" in each.name
    }


def front(device, name):
    """Returns each destination of a VIP with each client that it admits."""
    return {
        (virtual["destination"].rpartition("/")[2], str(client))
        for virtual in _virtuals(device, name)
        for client in CLIENTS
        if client in ip_network(virtual.get("source", "0.0.0.0/0"))
    }


def clusters_in(device, name):
    return {cluster_of(member.props["address"]) for member in _members(device, name)}


def shares(device, name):
    """Returns the percent of new connections by cluster."""
    up = [
        member.props
        for member in _members(device, name)
        if member.props.get("session") != "user-disabled" and device.renderer.health.is_up(member)
    ]
    top, ratios = max((each["priorityGroup"] for each in up), default=0), Counter()
    for each in up:
        if each["priorityGroup"] == top:
            ratios[cluster_of(each["address"])] += each["ratio"]
    return {cluster: round(100 * ratio / ratios.total(), 1) for cluster, ratio in sorted(ratios.items())}


def _members(device, name):
    pools = {virtual["pool"] for virtual in _virtuals(device, name)}
    return [member for pool in pools for member in device.store.table(pool).values()]


def _virtuals(device, name):
    virtuals = device.store.table("ltm/virtual").values()
    return [each.props for each in virtuals if f"_{name}_" in each.name and "disabled" not in each.props]
