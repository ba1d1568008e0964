"""Keeps traffic from hosts that pass their probes, and would not get the packets of a DSR VIP.

this cluster                            so
has some hosts off the subnets          they are no members; on a guess, those that are members stay
has only such hosts, and is joining     it adds no member beside another cluster
the same, on a guess                    it joins, and takes no share until a person gives it one
is cut off while it serves              it steps down as if it had no pod, unless every peer is cut off

Source ranges that have nobody in common with the peers' cut a cluster off in either mode.
"""

from collections.abc import Iterator
from dataclasses import replace

from akelb.model import Balancer, Condition, Forwarding, Phase, Reason, Record, Wanted, family
from akelb.model.findings import some
from akelb.model.records import CutOff, Entry
from akelb.planning.listeners import forwarding
from akelb.planning.snapshot import Snapshot
from akelb.planning.traffic import clients
from akelb.planning.traffic.fitness import LOSES_PACKETS, fitness, off_subnet
from akelb.planning.traffic.shares import percent


def with_reach(
    record: Record, old: Entry | None, observed: Balancer | None, wanted: Wanted, snapshot: Snapshot
) -> Record:
    """Notes in this cluster's entry, which was `old`, whether packets can arrive."""
    cluster, entry = snapshot.cluster, record.entries[snapshot.cluster]
    if (cut_off := _cut_off(record, old, wanted, snapshot)) is None:
        return record
    peers = (peer for peer in record.staying if peer != cluster)
    able = (peer for peer in peers if record.entries[peer].spec.cut_off is not CutOff.RANGES)
    yields = observed is not None and any(not fitness(observed, peer).of(*LOSES_PACKETS) for peer in able)
    spec = replace(entry.spec, cut_off=cut_off, ready=entry.spec.ready and not yields)
    return replace(record, entries={**record.entries, cluster: replace(entry, spec=spec)})


def is_in_doubt(record: Record, wanted: Wanted, snapshot: Snapshot) -> bool:
    """Tells whether another cluster is meant to serve, and it is unknown whether packets would reach this."""
    peers = (peer for peer, each in record.staying.items() if each.phase is Phase.ACTIVE)
    return _reaches(record, wanted, snapshot) is None and any(
        peer != snapshot.cluster and percent(record, peer) != 0 for peer in peers
    )


def is_kept_out(record: Record, cluster: str) -> bool:
    """Tells whether a cluster may add no first member: it would take connections that another could serve.

    One whose last good ranges are in force has served the VIP's clients, and a rebuild must not end that.
    """
    cut_off = record.entries[cluster].spec.cut_off
    has_peer = bool({*record.staying, *record.away} - {cluster})
    has_last_good = cut_off is CutOff.RANGES and cluster in record.intent.clients
    return has_peer and cut_off is not None and not has_last_good


def warnings(balancer: Balancer, wanted: Wanted, snapshot: Snapshot) -> Iterator[Condition]:
    """Names the hosts that are left out beside others that serve, and any doubt about them all."""
    subnets = snapshot.device.subnets
    yield from fitness(balancer, snapshot.cluster, sockets=()).of(Reason.SUBNET_UNKNOWN)
    if balancer.record.forwarding is Forwarding.DSR and (off := forwarding.out_of_reach(wanted, subnets)):
        yield off_subnet(f"akelb adds no member for {some(off, 3)}: they are", subnets)


def _reaches(record: Record, wanted: Wanted, snapshot: Snapshot) -> bool | None:
    return record.forwarding is not Forwarding.DSR or forwarding.is_in_reach(wanted, snapshot.device.subnets)


def _cut_off(record: Record, old: Entry | None, wanted: Wanted, snapshot: Snapshot) -> CutOff | None:
    if _reaches(record, wanted, snapshot) is False:
        return CutOff.SUBNETS
    if snapshot.cluster in clients.in_force(record) and clients.turns_away(record, snapshot.cluster):
        return CutOff.RANGES
    if record.forwarding is not Forwarding.DSR or wanted.hosts_are_proxies or old is None:
        return None
    vips = [vip for vip in record.addresses if family(vip) in wanted.spec.families]
    if old.spec.cut_off is CutOff.STATUS and old.uid == wanted.uid:
        is_lacking = not all(map(snapshot.settled, vips))
    else:  # a status that was emptied once is put back sooner than the weights could change
        is_lacking = snapshot.status_contested and not snapshot.memory.accepted.keys() >= set(vips)
    return CutOff.STATUS if is_lacking else None
