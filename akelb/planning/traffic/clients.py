"""Who may connect to a VIP, in either mode: the clients that every cluster with a share allows.

The intent has the ranges in force of each such cluster that sets any. So they outlast its Service and its
record, until it is evicted or a command gives it no share.

    a cluster                                          its ranges
    has no share                                       narrow nothing; if they would, it is unfit
    has one, or serves since nobody else is there      are in force
    edits them to have nobody in common with a peer's  stay as they were, and it steps down
    is away, and keeps its share                       stay in force

Release 0.2 leaves DSR to kube-proxy, and under SNAT goes by every cluster. A VIP keeps to that until its
record is `filtered`, which that release cannot read. So every cluster in it must be of a later one.
"""

from collections.abc import Iterable
from dataclasses import replace

from akelb.model import Balancer, Forwarding, Phase, Record, family
from akelb.model.clients import EVERYBODY, Ranges, common, covers, of_families, spell
from akelb.planning.traffic import intents
from akelb.planning.traffic.shares import percent, top_tier


def allowed_by(record: Record, cluster: str) -> Ranges:
    """Returns the clients that a cluster allows. It has no say in an IP family that it lacks."""
    entry = record.entries[cluster]
    own, families = record.settings_of(entry).source_ranges or EVERYBODY, entry.spec.families
    return tuple(sorted((*of_families(own, families), *of_families(EVERYBODY, {4, 6} - {*families}))))


def in_force(record: Record) -> dict[str, Ranges]:
    """Returns the ranges of each cluster that has a say, longest-standing first."""
    known, staying = record.intent.clients, record.staying
    asked = {name: allowed_by(record, name) for name in _with_a_share(record) or staying}
    absent = (name for name in known if name not in staying and percent(record, name) != 0)
    found = {name: known.get(name, EVERYBODY) for name in (*asked, *absent)}
    if _have_clients_in_common(record, (found | asked).values()):
        return found | asked
    for name, ranges in asked.items():
        if _have_clients_in_common(record, (found | {name: ranges}).values()):
            found[name] = ranges
    return found


def admitted(record: Record) -> Ranges:
    return common(in_force(record).values())


def turns_away(record: Record, cluster: str, clients: Ranges | None = None) -> bool:
    """Tells whether the cluster leaves out some of these clients, or of those that the VIP admits."""
    wanted = of_families(admitted(record) if clients is None else clients, families_of(record))
    return not covers(allowed_by(record, cluster), wanted)


def families_of(record: Record) -> set[int]:
    asked = (version for entry in record.entries.values() for version in entry.spec.families)
    return {*map(family, record.addresses), *asked}


def on_device(record: Record, mode: Forwarding) -> Ranges:
    """Returns the clients that the device should let through."""
    if record.filtered:
        return admitted(record)
    entries = record.entries.values()
    if mode is Forwarding.SNAT:
        return common(record.settings_of(each).source_ranges or EVERYBODY for each in entries)
    is_inherited = record.adoption is not None and not all(e.spec.settings.source_ranges for e in entries)
    return (record.adoption.source_ranges if record.adoption and is_inherited else ()) or EVERYBODY


def of_earlier_release(record: Record) -> list[str]:
    """Returns the clusters that keep a record from being filtered. Adopted members have no controller."""
    entries = (item for item in record.entries.items() if item[1].phase is not Phase.EVICTED)
    return sorted(name for name, entry in entries if not entry.can_filter and name != record.legacy)


def is_leaking(record: Record) -> bool:
    """Tells whether neither the device nor the hosts keep out all that they should."""
    wanted, by_device = admitted(record), on_device(record, record.forwarding)
    for name, entry in record.staying.items():
        by_hosts = record.forwarding is Forwarding.DSR and entry.spec.settings.source_ranges
        own = allowed_by(record, name) if by_hosts and not entry.spec.needs_filter else EVERYBODY
        if not covers(wanted, of_families(common([by_device, own]), entry.spec.families)):
            return True
    return False


def settled(balancer: Balancer, *, is_safe_for_all: bool = False) -> Record:
    """Returns the record with the ranges in force, and filtered once it has to be.

    Where kube-proxy would do, a cluster of release 0.2 could still join. So it is then filtered only if that
    `is_safe_for_all`: no such cluster is known, and none is away that may be one.
    """
    record = balancer.record
    written = [record.settings_of(entry).source_ranges for entry in record.entries.values()]
    has_further = any(
        len(e.sources) > 1 for s, e in balancer.listeners.items() if s.forwarding is Forwarding.DSR
    )
    if not (any(written) or record.intent.clients):  # most VIPs, at every step
        return replace(record, filtered=has_further)
    limits = {
        name: ranges
        for name, ranges in in_force(record).items()
        if ranges != EVERYBODY or _was_open(record, name)
    }
    stand_ins = record.staying.keys() - _with_a_share(record)
    lasting = {name: ranges for name, ranges in limits.items() if name not in stand_ins}
    record = record if record.key.cluster else intents.with_clients(record, lasting)
    if not limits and all(each in ((), EVERYBODY) for each in written):
        return replace(record, filtered=has_further)
    if record.filtered or of_earlier_release(record):
        return record
    families, wanted = families_of(record), admitted(record)

    def differs(mode: Forwarding) -> bool:
        return of_families(on_device(record, mode), families) != of_families(wanted, families)

    is_needed = is_leaking(record) or not covers(
        on_device(record, record.forwarding), of_families(wanted, families)
    )
    modes = [record.forwarding, *([record.change.to] if record.change else ())]
    is_wanted = is_safe_for_all and not record.away and any(map(differs, modes))
    return replace(record, filtered=has_further or is_needed or is_wanted)


def change(before: Record, after: Record) -> str | None:
    """Says how the clients of a VIP would change."""
    families = families_of(before)
    old, new = (of_families(admitted(each), families) for each in (before, after))
    if old == new or not after.staying:
        return None
    return f"it will admit {spell(new, families)}, where it now admits {spell(old, families)}"


def _was_open(record: Record, cluster: str) -> bool:
    """Tells, of a cluster that narrows nothing, whether it has served so and now asks for other ranges."""
    entry = record.staying.get(cluster)
    has_served = entry is not None and (entry.phase is Phase.ACTIVE or cluster in record.intent.clients)
    return has_served and allowed_by(record, cluster) != EVERYBODY


def _with_a_share(record: Record) -> list[str]:
    """One that has come back, and only waits to be fit again, has not lost its share."""
    sharing, known = top_tier(record, [*record.staying, *record.away]), record.intent.clients
    returning = (name for name, entry in record.staying.items() if name in known and entry.awaits)
    meant = {*sharing, *(returning if record.split is None else ())}
    return [name for name in record.staying if name in meant]


def _have_clients_in_common(record: Record, sets: Iterable[Ranges]) -> bool:
    """A family that one of them closes altogether is closed on purpose."""
    every, families = list(sets), families_of(record)
    shared = of_families(common(every), families)
    open_ones = (version for version in families if all(of_families(each, [version]) for each in every))
    return bool(shared) and all(of_families(shared, [version]) for version in open_ones)
