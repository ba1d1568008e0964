"""Makes a record again for a VIP that has lost its own, and takes over whatever is left of it."""

from collections import ChainMap
from dataclasses import replace

from akelb.changes import Commit, Plan
from akelb.model import (
    ADOPTED_UID,
    BORROWED,
    Balancer,
    Claim,
    ClusterSpec,
    Entry,
    Phase,
    Record,
    Stage,
    family,
)
from akelb.model.keeping import REBUILT, RESTORED
from akelb.model.steering import BLANK
from akelb.planning.describing import summarise
from akelb.planning.snapshot import Snapshot
from akelb.planning.traffic import weights
from akelb.planning.traffic.shares import percent
from akelb.protocols import Found


def with_lost_adoptions(snapshot: Snapshot) -> Snapshot:
    """Counts an adopted address as this object's while akelb's virtual servers on it have no record.

    Without those, the device may have gone back to before the adoption, and the address is its owner's.
    """
    device = snapshot.device
    own = {
        kept.inherited.address: Claim(BORROWED, key.id, kept.instance)
        for key, kept in snapshot.kept.items()
        if kept.inherited and kept.instance in device.orphans and key.id not in device.found
        if not device.address_owners.get(kept.inherited.address, Claim("")).key_id
    }
    owners = ChainMap(own, dict(device.address_owners)) if own else None
    return replace(snapshot, device=replace(device, address_owners=owners)) if owners else snapshot


def begin(record: Record, snapshot: Snapshot) -> Balancer:
    """Returns the load balancer of a new record, with the objects of one that somebody deleted."""
    claims = {a: claim for a in record.addresses if (claim := snapshot.device.address_owners.get(a))}
    group = snapshot.groups.get(record.group, {})
    instances = [group[record.key.id].instance] if record.key.id in group else []  # a group's claim has none
    instances += (claim.instance for claim in claims.values() if claim.key_id == record.key.id)
    record = replace(record, instance=next(iter(instances), ""))
    if snapshot.has_vip:
        record = replace(record, stored={**record.stored, REBUILT: str(int(snapshot.now))})
    if kept := snapshot.kept.get(record.key):
        is_whole = bool(record.instance) and record.instance == kept.instance
        adoption = kept.inherited if is_whole else record.adoption
        record = replace(record, adoption=adoption, filtered=kept.filtered)
    adopted = {place.adopted[0] for place in group.values() if place.adopted}
    borrowed: dict[str, str | None] = {
        a: BORROWED
        for a, claim in claims.items()
        if claim.holder == BORROWED or (a in adopted and not claim.key_id)
    }
    return Balancer(record, borrowed, subnets=snapshot.device.subnets)


def was_rebuilt(found: Found, now: float, within: float) -> bool:
    """Tells whether a controller has lately made a lost record again, so that its peers may not have yet."""
    rows = (each.record.stored.get(REBUILT, "") for each in found.values() if isinstance(each, Balancer))
    return any(abs(now - float(at)) < within for at in rows if at.isdecimal())


def plan_legacy(balancer: Balancer, now: float) -> Commit | None:
    """Gives adopted members the entry that went with the record. They have no controller to do so."""
    record, adoption = balancer.record, balancer.record.adoption
    if adoption is None or adoption.stage is not Stage.ADOPTED or record.legacy:
        return None
    name = adoption.cluster
    if not (ports := sorted({s.port for s, each in balancer.listeners.items() if each.owned_by(name)})):
        return None
    spec = ClusterSpec(tuple(ports), (family(adoption.address),))
    entry = Entry(record.key.name, ADOPTED_UID, 0, Phase.ACTIVE, int(now), spec)
    if name not in record.intent.clusters:  # they were being evicted
        entry = replace(entry, phase=Phase.EVICTED, stored={RESTORED: True})
    record, listeners = replace(record, entries={**record.entries, name: entry}), balancer.listeners
    # A shift may have gone with the record. A part of the traffic cannot be weighed until all peers are back.
    if name in record.staying and percent(record, name) in (None, 0, 100):
        listeners = {socket: weights.steer_adopted(record, each) for socket, each in listeners.items()}
    after = replace(balancer, record=record, listeners=listeners)
    return Commit(balancer, after, summarise(balancer, after))


def plan_lost(snapshot: Snapshot) -> Plan | None:
    """Makes a record for a VIP that a departing object publishes, and that has none.

    If its objects are left, the cluster then leaves it as usual. If they are not, a shared one stays
    reserved: peers may be in it whose controllers are down, and nobody else is there to keep their address.
    """
    device, vips = snapshot.device, snapshot.published if snapshot.published_here else ()
    if not vips or device.registration.evicted or len({*map(family, vips)}) < len(vips):
        return None
    owners = {device.address_owners[vip].key_id for vip in vips if vip in device.address_owners}
    for key in (each for each in snapshot.keys if each.id not in device.found):
        kept = snapshot.kept.get(key)
        inherited = kept.inherited.inheritance if kept and kept.inherited else None
        lost = snapshot.lost(key)
        group = lost.group if lost else next((n for n, each in snapshot.groups.items() if key.id in each), "")
        record = Record(key, vips, {}, intent=kept.intent if kept else BLANK, adoption=inherited, group=group)
        start = begin(replace(record, vip_class=lost.vip_class if lost else None), snapshot)
        is_left = owners in ({key.id}, {record.owner_id}) and start.record.instance in device.orphans
        strangers = owners - {record.owner_id} if group else owners
        if is_left or not (strangers or key.cluster or len(snapshot.keys) > 1):
            after = replace(start, claims={**dict.fromkeys(vips, ""), **start.claims})
            return Plan(Commit(None, after, f"reserve {', '.join(vips)} again"))
    return None
