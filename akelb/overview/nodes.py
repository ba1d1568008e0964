"""Turns the members of every VIP around, so that each node is listed once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from akelb.model import Balancer, Reason
from akelb.model.findings import some
from akelb.overview.values import NodeHealth, Problem, Vip, VipMember


def nodes_of(vips: Iterable[Vip]) -> tuple[NodeHealth, ...]:
    """Lists each cluster's addresses, with the sick ones first."""
    found: dict[tuple[str, str | None], dict[int, list[VipMember]]] = defaultdict(lambda: defaultdict(list))
    for number, vip in enumerate(vips):
        for member in vip.members:
            found[member.address, member.cluster][number].append(member)
    return tuple(sorted((_node(list(by_vip.values())) for by_vip in found.values()), key=_order))


def warnings_of_nodes(balancers: Sequence[Balancer]) -> Iterator[Problem]:
    """Names the nodes that pass no monitor, though they should serve where others of their cluster do."""
    members = (m for each in balancers for listener in each.live.values() for m in listener.members.values())
    passing = {member.address for member in members if member.healthy}
    failing: dict[str, set[str]] = defaultdict(set)
    for cluster, address in (found for each in balancers for found in _failing(each)):
        failing[cluster] |= {address} - passing
    for cluster, addresses in sorted(failing.items()):
        if addresses:
            fix = "check the node, its kube-proxy and its VLAN"
            message = f"no monitor passes on {some(sorted(addresses))}, so it gets no traffic: {fix}"
            yield Problem(Reason.NODE_DOWN, message, cluster)


def _failing(balancer: Balancer) -> Iterator[tuple[str, str]]:
    """Where the monitors follow the pods, a node without one is meant to be down."""
    for cluster, entry in balancer.record.staying.items():
        for listener in balancer.live.values() if entry.spec.serving is None else ():
            own = [m for m in listener.of(cluster) if m.enabled and not (m.check and m.check.is_prompt)]
            if any(member.healthy for member in own):
                yield from ((cluster, member.address) for member in own if member.healthy is False)


def _node(by_vip: Sequence[Sequence[VipMember]]) -> NodeHealth:
    first, states = by_vip[0][0], [{member.healthy for member in members} for members in by_vip]
    return NodeHealth(
        address=first.address,
        cluster=first.cluster,
        zone=next((member.zone for members in by_vip for member in members if member.zone), None),
        total=len(by_vip),
        healthy=states.count({True}),
        down=sum(False in each for each in states),
        draining=sum(any(member.draining for member in members) for members in by_vip),
        paused=sum(any(member.paused for member in members) for members in by_vip),
    )


def _order(node: NodeHealth) -> tuple[object, ...]:
    """Sorts addresses by length, so .9 precedes .10. One that was added by hand may be a name."""
    sickness = -node.down, node.healthy - node.total, -node.paused, -node.draining
    return *sickness, node.cluster is None, node.cluster or "", len(node.address), node.address
