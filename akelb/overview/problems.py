"""Finds what is wrong with one load balancer, from the device's side alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from akelb.model import Balancer, Member, Phase, Reason, Registration, Stage
from akelb.model.adoption import ForeignVip
from akelb.model.conditions import UNKNOWNS
from akelb.model.edits import Treatment
from akelb.model.findings import some
from akelb.model.records import Orphans
from akelb.overview.values import Problem, Vip
from akelb.overview.vips import sockets_in_order
from akelb.overview.zones import sole_zones
from akelb.planning.advice import adopt_command
from akelb.planning.drift.reports import left_alone, listed
from akelb.planning.lifecycle.agreement import warnings
from akelb.planning.listeners import mode_change, vip_classes
from akelb.planning.traffic.fitness import LOSES_PACKETS, fitness
from akelb.planning.traffic.shares import contenders
from akelb.planning.traffic.weights import is_weighted

TOLERANCE = 1  # percentage points
_some = partial(some, limit=3)


def problems_of(balancer: Balancer, vip: Vip) -> list[Problem]:
    found = (
        *(Problem(each.reason, each.message) for each in left_alone(balancer)),
        *_health(balancer),
        *(Problem(Reason.DRIFT, message) for message in _drift(balancer)),
        *_unmet_shares(balancer, vip),
        *_disagreements(balancer),
        *_strangers(balancer),
    )
    return [replace(each, kind=vip.kind, namespace=vip.namespace, name=vip.name) for each in found]


def warnings_of(balancer: Balancer) -> Iterator[Problem]:
    key, order = balancer.record.key, sockets_in_order(balancer)
    for cluster in balancer.record.staying:
        for cause in fitness(balancer, cluster).of(*UNKNOWNS):
            yield Problem(cause.reason, cause.message, cluster, key.kind, key.namespace, key.name)
    for each in mode_change.progress(balancer):
        yield Problem(each.reason, each.message, key.cluster or None, key.kind, key.namespace, key.name)
    for cluster in vip_classes.asking_for_another(balancer.record):
        message = f"its class is not as {cluster} asks: `akelb status --problems` there says how, and why"
        yield Problem(Reason.VIP_CLASS_DIFFERS, message, cluster, key.kind, key.namespace, key.name)
    for zone, at_risk in sole_zones(balancer).items():
        names = _some(sorted(at_risk, key=order.index))
        message = f"losing zone {zone} would take down {names}: no member in another zone could take over"
        yield Problem(Reason.SINGLE_ZONE, message, key.cluster or None, key.kind, key.namespace, key.name)


def adoption_findings(balancer: Balancer, old: ForeignVip | None) -> Iterator[tuple[Problem, bool]]:
    """Yields what has become of an adoption and its old virtual servers, and whether it is a problem."""
    record, adoption = balancer.record, balancer.record.adoption
    if adoption is None:
        return
    where = None, record.key.kind, record.key.namespace, record.key.name
    if adoption.stage is not Stage.ADOPTED:
        if balancer.listeners or record.legacy:
            message = f"its adoption stands at {adoption.stage}: run `{adopt_command(record)}`"
            yield Problem(Reason.ADOPTION_UNFINISHED, message, *where), True
        return
    fingerprints = {each.path: each.fingerprint for each in adoption.originals}
    for virtual in (each for each in (old.virtuals if old else ()) if each.path in fingerprints):
        if not virtual.parked:
            message = f"{virtual.path} is no longer parked, and may take the clients in {virtual.source}"
            yield Problem(Reason.UNPARKED, message, *where), True
        elif record.legacy and virtual.fingerprint != fingerprints[virtual.path]:
            done = "is disabled" if virtual.disabled else "or its pool was edited"
            message = (
                f"the parked {virtual.path} {done}, which changes no traffic unless the adoption is undone"
            )
            yield Problem(Reason.PARKED_EDITED, message, *where), False


def problems_of_evictions(
    balancers: Iterable[Balancer], registrations: Mapping[str, Registration]
) -> Iterator[Problem]:
    """Yields the evicted clusters that are still in a VIP. Only the command takes them out."""
    marked, left = {name for name, each in registrations.items() if each.evicted}, Counter[str]()
    problem = partial(Problem, Reason.EVICTION_UNFINISHED)
    for record in (each.record for each in balancers):
        if record.adoption and record.adoption.stage is not Stage.ADOPTED:
            continue
        key, name = record.key, record.legacy
        left.update(marked.intersection(record.entries) - {name})
        if name and name not in record.staying:  # adopted members may leave one VIP, and stay in others
            command = f"akelb evict {name} -n {key.namespace} --name {key.name}"
            message = f"it is still in this VIP: run `{command}`, unless that is running"
            yield problem(message, name, key.kind, key.namespace, key.name)
    for name, count in sorted(left.items()):
        yield problem(
            f"it is still in {count} of the VIPs: run `akelb evict {name}`, unless that is running", name
        )


def problems_of_orphans(orphans: Orphans) -> Iterator[Problem]:
    for paths in orphans.values():
        fix = (
            "a controller makes it again if its cluster still has the object. If none does, restore it "
            "from an archive, or delete them with their pools"
        )
        yield Problem(Reason.ORPHANED, f"the record of {_some(paths)} is gone, so nothing steers them: {fix}")


def _health(balancer: Balancer) -> Iterator[Problem]:
    """Reports sockets with no healthy member, and why each cluster is unfit, unless it only joins."""
    record, listeners = balancer.record, balancer.listeners
    wanted = record.wanted_sockets
    in_use = [socket for socket in sockets_in_order(balancer) if socket in wanted]
    dead = [socket for socket in in_use if not _serves(listeners[socket].members.values())]
    podless = [c for c, entry in record.staying.items() if not (entry.spec.ready or entry.spec.cut_off)]
    if dead:
        why = f": no endpoint is ready in {_some(podless)}" if podless else ""
        message = f"no healthy member serves {_some(dead)}{why}"
        yield Problem(Reason.NO_HEALTHY_MEMBER, message, record.key.cluster or None)
    for cluster, entry in record.staying.items():
        others = [socket for socket in record.sockets(entry.spec) if socket in in_use and socket not in dead]
        for cause in fitness(balancer, cluster, others).faults:
            if cause.reason == Reason.NO_HEALTHY_MEMBER:
                yield Problem(Reason.CLUSTER_DOWN, cause.message, cluster)
            elif cause.reason in LOSES_PACKETS or (cause.reason == Reason.NO_ENDPOINTS and others):
                yield Problem(cause.reason, cause.message, cluster)


def _serves(members: Iterable[Member]) -> bool:
    return any(member.enabled and member.healthy for member in members)


def _drift(balancer: Balancer) -> Iterator[str]:
    record = balancer.record
    if not balancer.guarded:
        yield "the record's guard is missing"
    for address in record.addresses:
        if address not in balancer.claims:
            yield f"{address}: virtual address is missing"
        elif balancer.claims[address] is None:
            yield f"{address}: virtual address was edited{_fields(balancer, address)}"
    active = [entry for entry in record.entries.values() if entry.phase is Phase.ACTIVE]
    expected = {socket for entry in active for socket in record.sockets(entry.spec)}
    for socket in sorted(expected - balancer.listeners.keys()):
        yield f"{socket}: virtual server and pool are missing"
    for socket in sockets_in_order(balancer):
        listener = balancer.listeners[socket]
        if listener.drift:
            yield f"{socket}: {', '.join(sorted(listener.drift))}{_fields(balancer, str(socket))}"
        elif active and listener.frontend != record.frontend(socket):
            yield f"{socket}: virtual server's settings are not the record's"
        if drifted := [member.address for member in listener.members.values() if member.drifted]:
            yield f"{socket}: enabled by hand while draining: {_some(drifted)}"


def _fields(balancer: Balancer, place: str) -> str:
    edits = [each for each in balancer.edits if (each.place, each.treatment) == (place, Treatment.REPAIR)]
    return f": {listed(edits)}" if edits else ""


def _unmet_shares(balancer: Balancer, vip: Vip) -> Iterator[Problem]:
    """Reports shares that are missed. With no percent set, only traffic to a spare cluster counts."""
    weighted = is_weighted(balancer.record)
    served = {
        str(socket)
        for socket, each in balancer.live.items()
        if _serves(each.members.values()) and contenders(balancer.record, each)
    }
    for cluster in vip.clusters:
        missed = [
            share
            for share in cluster.shares
            if share.socket in served
            and (weighted or share.wanted == 0)
            and (abs(share.wanted - share.achieved) > TOLERANCE or share.achieved == 0 < share.wanted)
        ]
        if missed:
            worst = max(missed, key=lambda share: abs(share.wanted - share.achieved))
            message = f"gets {worst.achieved:.0f}% of {worst.socket}, not {worst.wanted:.0f}%"
            yield Problem(Reason.SHARE_NOT_MET, message, cluster.name)


def _disagreements(balancer: Balancer) -> Iterator[Problem]:
    for cluster in balancer.record.staying:
        for report in warnings(balancer, cluster):
            if report.reason != Reason.SHARE_NOT_MET:  # `_unmet_shares` has it, with health counted in
                yield Problem(report.reason, report.message, cluster)


def _strangers(balancer: Balancer) -> Iterator[Problem]:
    members = [member for each in balancer.listeners.values() for member in each.members.values()]
    if by_hand := sorted({member.address for member in members if member.cluster is None}):
        yield Problem(Reason.MEMBERS_ADDED_BY_HAND, f"akelb did not add, and leaves alone: {_some(by_hand)}")
