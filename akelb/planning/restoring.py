"""Plans how reservations and evictions come back from a cluster's copy, and how the copy follows them.

    this cluster's count on the device    means                     so
    is the ledger's, or higher            the device is the truth   the ledger follows it
    is lower, or missing                  the device has gone back  what the ledger has is put back

A peer's ledger may be stale, since its controller may have been down for a `prune` or an `admit`. So what
is put back says so, and a cluster that knows better takes it away again.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from akelb.changes import Commit
from akelb.model import Balancer, Claim, Key, Phase, Record
from akelb.model.keeping import RESTORED, Ledger, Mark, Reservation
from akelb.planning.describing import summarise
from akelb.planning.lifecycle.leaving import Leave, plan_leave
from akelb.planning.traffic.shares import IDLE

MOST_FREED, MOST_LIFTED = 1000, 100  # that a ledger remembers


class Publisher(NamedTuple):
    """An object of this cluster that has VIPs in its status."""

    ids: Collection[str]  # of the keys that it may have
    addresses: Collection[str]
    group_id: str = ""  # of the address group that it names


def following(
    ledger: Ledger, balancers: Iterable[Balancer], listed: Collection[str], marks: Mapping[str, Mark]
) -> Ledger:
    """Returns the ledger for a device that has not gone back. `listed` are the ids of its records."""
    reservations = {key: each for key, each in ledger.reservations.items() if key.id in listed}
    freed = [*ledger.freed, *(each.id for key, each in ledger.reservations.items() if key.id not in listed)]
    ended, leaving = set(freed), set[str]()
    for balancer in (each for each in balancers if each.record.key.id in listed):
        record = balancer.record
        leaving |= record.entries.keys() & marks.keys()
        old = reservations.pop(record.key, None)
        if old and old.id != _id(record):
            freed.append(old.id)
        if _is_reserved(balancer) and not (RESTORED in record.stored and _id(record) in ended):
            inherited = record.adoption.inheritance if record.adoption else None
            stored = old.stored if old else {}
            reservations[record.key] = Reservation(
                record.key, _id(record), record.addresses, record.intent, inherited, stored, record.group
            )
        if record.entries or record.key in reservations:
            ended.discard(_id(record))
        ended.update([old.id] if old and old.id != _id(record) else ())
    gone = [(name, each.id) for name, each in ledger.marks.items() if marks.get(name) != each]
    standing = {(name, each.id) for name, each in marks.items()}
    return Ledger(
        ledger.number,
        reservations,
        {
            name: ledger.marks[name] if ledger.marks.get(name) == each else each
            for name, each in marks.items()
        },
        tuple(each for each in dict.fromkeys(freed) if each in ended)[-MOST_FREED:],
        tuple(each for each in (*ledger.lifted, *gone) if each not in standing)[-MOST_LIFTED:],
        tuple(sorted(leaving)),
    )


def corrections(ledger: Ledger, marks: Mapping[str, Mark], went_back: bool) -> Iterator[tuple[Mark, bool]]:
    """Yields the marks to put back, with True, and those to lift again, with False."""
    for name, mark in sorted(marks.items()):
        if (went_back or mark.restored) and (name, mark.id) in ledger.lifted:
            yield (ledger.marks[name], True) if name in ledger.marks else (mark, False)
    for name, mark in sorted(ledger.marks.items()) if went_back else ():
        # An archive from the middle of an eviction has the mark, and members that no command now removes.
        if name not in marks or (marks[name] == mark and not marks[name].restored):
            yield mark, True


def plan_reservation(
    reservation: Reservation, owners: Mapping[str, Claim], published: Collection[str]
) -> Commit | None:
    """Plans the record of a reservation whose key has none, unless one of its addresses is in use."""
    key, addresses = reservation.key, reservation.addresses
    record = Record(
        key,
        addresses,
        {},
        intent=reservation.intent,
        stored={RESTORED: reservation.id},
        adoption=reservation.inherited,
        group=reservation.group,
    )
    is_published = not record.group and any(each in published for each in addresses)  # not by its group
    if is_published or any(each in owners and owners[each].key_id != record.owner_id for each in addresses):
        return None
    after = Balancer(record, dict.fromkeys(addresses, ""))
    return Commit(None, after, f"reserve {', '.join(addresses)} again")


def is_restored_reservation(balancer: Balancer) -> bool:
    return RESTORED in balancer.record.stored and _is_reserved(balancer)


def plan_freeing(
    ledger: Ledger, balancer: Balancer, publishers: Iterable[Publisher], went_back: bool
) -> Commit | None:
    """Frees a reservation that has come back though it had ended, or that stands in a published VIP's way."""
    record, is_restored = balancer.record, is_restored_reservation(balancer)
    if not (is_restored or (went_back and _is_reserved(balancer))):
        return None
    if _id(record) in ledger.freed or (is_restored and any(_obstructs(record, each) for each in publishers)):
        return Commit(balancer, None, f"free {', '.join(record.addresses)} again")
    return None


def evicted_again(balancer: Balancer, marked: Collection[str]) -> Iterator[str]:
    """Yields the `marked` clusters that have come back into a VIP, and adopted members that have."""
    record = balancer.record
    yield from (each for each in sorted(marked) if each in record.entries or any(balancer.members(each)))
    if record.legacy and RESTORED in record.entries[record.legacy].stored:
        yield record.legacy


def plan_eviction(balancer: Balancer, cluster: str, now: float) -> Commit | None:
    """Plans the next step of an evicted cluster out of a VIP that it has come back into."""
    return plan_leave(Leave(cluster, reserve=True, phase=Phase.EVICTED), balancer, now).commit


def plan_demotion(balancer: Balancer, cluster: str) -> Commit | None:
    """Has such a cluster serve only if the others fail. If it proves admitted, its controller undoes this."""
    listeners = {
        socket: each.with_members(replace(member, group=IDLE) for member in each.owned_by(cluster))
        for socket, each in balancer.listeners.items()
    }
    after = replace(balancer, listeners=listeners)
    return None if after == balancer else Commit(balancer, after, summarise(balancer, after))


def without(ledger: Ledger, key: Key) -> Ledger:
    """Gives up a reservation that cannot be put back. That does not count as freeing it."""
    return replace(ledger, reservations={k: each for k, each in ledger.reservations.items() if k != key})


def _id(record: Record) -> str:
    return str(record.stored.get(RESTORED) or record.instance)


def _is_reserved(balancer: Balancer) -> bool:
    return bool(balancer.record.addresses) and balancer.is_reserved


def _obstructs(record: Record, publisher: Publisher) -> bool:
    has_address = not set(record.addresses).isdisjoint(publisher.addresses)
    return (
        not has_address
        if record.key.id in publisher.ids
        else has_address and record.owner_id != publisher.group_id
    )
