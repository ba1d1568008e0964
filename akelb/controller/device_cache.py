"""The device as last read. Planning from a stale copy is safe, because the commit then fails."""

import itertools
import math
import threading
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import cast

from akelb.changes import Commit
from akelb.errors import Unavailable
from akelb.model import Balancer, Claim, Record, Ref, Registration, Unreadable
from akelb.planning.snapshot import DeviceState
from akelb.planning.traffic.clients import of_earlier_release
from akelb.protocols import Addresses, DeviceReader, Found, Notify, Registrar, Versions, with_changes

ALLOCATION_HOLD = 30.0  # seconds that peers get to claim their lost VIPs again
MANY_CHANGES = 30  # a peer's bulk change, which must not hold up this cluster's urgent work


class DeviceCache:
    """One lock guards all of it. No request is made, and `notify` is not called, under that lock.

    Each read takes a tick from a counter before it starts, so that a slow one does not undo a later one.
    """

    def __init__(
        self,
        reader: DeviceReader,
        addresses: Addresses,
        registrar: Registrar,
        cluster: str,
        monotonic: Callable[[], float],
        notify: Notify,
    ) -> None:
        self._reader, self._in_use, self._registrar = reader, addresses, registrar
        self._cluster, self._monotonic, self._notify = cluster, monotonic, notify
        self._lock = threading.RLock()
        self._ticks = itertools.count(1)
        self._found: dict[str, Balancer | Unreadable] = {}  # by key id, as are the next three
        self._unreadable_at: dict[str, tuple[str, ...]] = {}  # as listed; any other has its own version
        self._stale: dict[str, bool] = {}  # True: more than the record and the members may have changed
        self._read_at: dict[str, int] = {}
        self._recorded: dict[str, Claim] = {}  # the VIPs in `_found`; it is replaced, and never changed
        self._grouped: dict[str, str] = {}  # by key id: the id of its address group
        self._unmarked: set[str] = set()  # a peer in these runs an earlier release, whatever it registered as
        self._current: dict[Ref, set[str]] = {}  # the records that each object is in
        self._interests: dict[Ref, set[str]] = {}  # and all whose changes it must hear of
        self._former: dict[Ref, Record] = {}
        self._missing: set[Ref] = set()  # they publish a VIP that the device is known to lack
        self._awaiting_address: dict[Ref, Collection[str]] = {}  # with those that it names
        self._give_way: dict[str, float] = {}  # by key id: until when another writer asks for that
        self._woken: list[Ref] = []
        self._loaded_at, self._outdated_at = 0, next(self._ticks)
        self.reloads = 0  # whole reads so far
        self.allocation_held_until = self.last_arrival = -math.inf
        # The poller alone sets these three.
        self.uid = ""  # of this cluster
        self.registration = Registration(cluster, "")  # of its name, by whichever cluster
        self.outage: Unavailable | None = None  # why the last poll failed

    @property
    def owns_name(self) -> bool:
        return bool(self.uid) and self.registration.uid == self.uid

    @property
    def admitted(self) -> bool:
        return self.owns_name and not self.registration.evicted

    @property
    def loaded(self) -> bool:
        return self._loaded_at > 0

    @property
    def needs_reload(self) -> bool:
        return self._outdated_at > self._loaded_at

    def balancers(self) -> list[Balancer]:
        with self._lock:
            return [found for found in self._found.values() if isinstance(found, Balancer)]

    def in_group(self, group_id: str) -> list[Balancer]:
        """Returns those of an address group, unless they are known to have changed."""
        with self._lock:
            found = (
                self._found[e] for e, own in self._grouped.items() if own == group_id and e not in self._stale
            )
            return [each for each in found if isinstance(each, Balancer)]

    def outdated_of_others(self) -> list[Record]:
        """Returns the records without this cluster, as last read, that are known to have changed since."""
        with self._lock:
            found = map(self._found.get, sorted(self._stale))
            return [e.record for e in found if isinstance(e, Balancer) and not self._object_in(e)]

    def refs(self) -> list[Ref]:
        """Returns the objects for which this cluster is in a load balancer."""
        with self._lock:
            return list(self._current)

    def has(self, ref: Ref) -> bool:
        with self._lock:
            return ref in self._current

    def address_owners(self) -> Mapping[str, Claim]:
        """Returns who uses each address. The mapping never changes, and costs no copy.

        The driver knows the objects on the device, and this cache the records: a record keeps its VIP even
        while its virtual address is missing.
        """
        return ChainMap(cast("dict[str, Claim]", self._in_use.claims()), self._recorded)

    def give_way_until(self, ref: Ref) -> float:
        """Returns until when an object's routine commits should wait for another writer."""
        with self._lock:
            return max(
                (self._give_way.get(each, -math.inf) for each in self._current.get(ref, ())),
                default=-math.inf,
            )

    def get_or_refresh(self, ref: Ref, ids: Collection[str]) -> DeviceState:
        """Returns an object's records and those of `ids`, and wakes it from now on when one changes."""
        if outage := self.outage:  # while the device is down, the poller alone tries it
            raise outage.with_traceback(None)
        with self._lock:
            former = [self._former[ref].key.id] if ref in self._former else []
            interests = {*ids, *former, *self._current.get(ref, ())}
            stale = {each for each in interests | self._interests.get(ref, set()) if each in self._stale}
            self._interests[ref] = interests | stale
            known = {
                each: self._found[each] for each in stale if each in self._found and not self._stale[each]
            }
            started = next(self._ticks)
        found = self._reader.observe(sorted(stale), known) if stale else {}
        unusable, earlier_release = dict(self._reader.unusable_hosts()), self._reader.has_earlier_release()
        with self._changing():
            self._store(found, stale, started)
            current = [self._found[each] for each in sorted(self._current.get(ref, ()))]
            return DeviceState(
                [each for each in current if isinstance(each, Balancer)],
                {each: self._found[each] for each in interests if each in self._found},
                self._former.get(ref),
                self.registration,
                self.owns_name,
                unusable,
                self.address_owners(),
                self._reader.subnets(),
                self._reader.orphans(),
                earlier_release or bool(self._unmarked),
            )

    def invalidate(self, ref: Ref, ids: Iterable[str] = (), *, only_members: bool = False) -> None:
        """Has an object's records, and `ids`, read again before its next plan."""
        with self._lock:
            for key_id in (*ids, *self._current.get(ref, ())):
                self._stale[key_id] = self._stale.get(key_id, False) or not only_members
                self._read_at[key_id] = next(self._ticks)
                self._interests.setdefault(ref, set()).add(key_id)

    def invalidate_all(self) -> None:
        """Stops the workers until the next whole read. One that has begun already does not count."""
        with self._lock:
            self._outdated_at = next(self._ticks)

    def await_address(self, ref: Ref, waiting: bool, named: Collection[str] = ()) -> None:
        """Sets whether an object is woken when a record lets go of an address, or anyone of a `named` one."""
        with self._lock:
            self._awaiting_address.pop(ref, None)
            self._awaiting_address |= {ref: named} if waiting else {}

    def watch_addresses(self) -> None:
        """Wakes the objects whose addresses are free now. No version tells of one that is not akelb's."""
        with self._lock:
            waiting = dict(self._awaiting_address)
        if named := {address for each in waiting.values() for address in each}:
            free = self._in_use.released(named)
            self._notify(sorted(ref for ref, each in waiting.items() if not free.isdisjoint(each)), True)

    def forget(self, ref: Ref) -> None:
        with self._lock:
            self._interests.pop(ref, None)
            self._former.pop(ref, None)

    def store_reply(self, ref: Ref, commit: Commit, result: Balancer | None) -> None:
        """Stores what an object's commit left on the device."""
        with self._changing():
            for key_id in sorted(commit.ids):
                self._put(
                    key_id, result if result and result.record.key.id == key_id else None, next(self._ticks)
                )
            self._former.pop(ref, None)
            entry = result.record.entries.get(self._cluster) if result else None
            # A member that a late request added must be seen before the entry goes, unless its pool has gone.
            if commit.recreates_record or (result and result.listeners and entry and entry.departing):
                self.invalidate(ref, commit.ids, only_members=not commit.recreates_record)
            if entry is None or len(commit.ids) > 1:  # another object may wait for that shared name
                self._woken += [each for each in self._interested(commit.ids) if each != ref]

    def store(self, key_id: str, result: Balancer | None) -> None:
        """Stores what a commit that was no object's left on the device, and wakes those that it concerns."""
        with self._changing():
            self._put(key_id, result, next(self._ticks))
            self._woken += self._interested([key_id])

    def refresh(self, ids: Collection[str]) -> None:
        """Reads these load balancers again now."""
        with self._lock:
            started = next(self._ticks)
        found = self._reader.observe(sorted(ids))
        with self._changing():
            self._store(found, ids, started)
            self._woken += self._interested(ids)

    def refresh_members(self, refs: Iterable[Ref]) -> None:
        """Reads together those of these objects' load balancers whose members are to be read again."""
        with self._lock:
            ids = (each for ref in refs for each in self._current.get(ref, ()))
            known = {each: self._found[each] for each in sorted(ids) if self._stale.get(each) is False}
            started = next(self._ticks)
        found = self._reader.observe_members(known) if known else {}
        with self._changing():
            self._store(found, known, started)

    def hold_allocation(self) -> None:
        self.allocation_held_until = self._monotonic() + ALLOCATION_HOLD

    def poll(
        self,
        register: Callable[[], None] | None = None,
        correct: Callable[[Versions], bool] = lambda versions: False,
    ) -> tuple[Versions, int]:
        """Lists the versions, and wakes the objects whose records have changed. Also returns their number.

        If the listing lacks this cluster's registration, it calls `register`, or else raises Unavailable.
        Before that, `correct` may change the device, and returns whether it has to be listed again.
        """
        with self._lock:
            started = next(self._ticks)
        versions = self._reader.versions()
        if correct(versions):
            versions = self._reader.versions()
        if not versions.admitted and register:
            register()
        elif not versions.admitted and self.admitted:
            raise Unavailable("the device does not list this cluster's registration")
        with self._changing():
            changed = self._compare(versions.balancers, started)
            refs = self._interested(changed)
            self._woken += self._interested(self._give_way.keys() - versions.give_way.keys())
            self._give_way = {each: self._monotonic() + left for each, left in versions.give_way.items()}
        self._notify(refs, len(refs) <= MANY_CHANGES)
        return versions, len(refs)

    def confirm_absence(self) -> None:
        """Makes sure that no record exists, or can still appear, that the cache has not heard of."""
        self._registrar.bar_late_commits()
        self.poll()

    def reload(
        self,
        publishing: Callable[[], Mapping[Ref, Iterable[str]]],
        on_read: Callable[[Found], None] = lambda found: None,
    ) -> set[Ref]:
        """Reads the whole partition, after a poll. Returns the objects for which nothing has changed.

        `publishing` returns the objects that have a VIP in their status, each with the key ids that it may
        have. One that is in no record has lost it, perhaps before this process started. `on_read` is
        called before the workers can go on.
        """
        with self._lock:
            started = next(self._ticks)
        found, expected = self._reader.observe_all(polled=True), publishing()
        on_read(found)
        with self._changing():
            same = {each for each, new in found.items() if _is_same(self._found.get(each), new)} - set(
                self._stale
            )
            outdated_at = self._outdated_at
            self._store(found, {*found, *self._found, *self._stale}, started)
            self._read_at = {each: at for each, at in self._read_at.items() if each in found or at > started}
            unreadable = {each for each, new in found.items() if isinstance(new, Unreadable)}
            missing = [
                ref for ref, ids in expected.items() if not self.has(ref) and unreadable.isdisjoint(ids)
            ]
            if not self._missing.issuperset(missing):
                self._note_loss()
            self._missing, self._loaded_at = set(missing), started
            self.reloads += 1
            self._outdated_at = outdated_at  # what this read found lost needs no further one
            unchanged = {
                ref for ref, ids in self._current.items() if same >= ids | self._interests.get(ref, ids)
            }
        self._notify(missing, True)
        return unchanged

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Takes the lock, and afterwards notifies the objects that the change has woken."""
        with self._lock:
            yield
            woken, self._woken = self._woken, []
        self._notify(woken, False)

    def _interested(self, ids: Collection[str]) -> list[Ref]:
        watching = itertools.chain(self._current.items(), self._interests.items()) if ids else ()
        return list(dict.fromkeys(ref for ref, own in watching if not own.isdisjoint(ids)))

    def _compare(self, latest: Mapping[str, tuple[str, ...]], started: int) -> set[str]:
        changed = set()
        for key_id in latest.keys() | self._found.keys():
            found = self._found.get(key_id)
            if isinstance(found, Balancer):
                same = found.version in latest.get(key_id, ())
            else:
                same = latest.get(key_id) == self._unreadable_at.get(key_id)
            if same or self._read_at.get(key_id, 0) > started:
                continue
            changed.add(key_id)
            if isinstance(found, Unreadable) and key_id in latest:
                self._unreadable_at[key_id] = latest[key_id]
            elif isinstance(found, Balancer) and key_id not in latest:
                if self._cluster in found.record.staying:
                    self._note_loss()
                elif self._object_in(found) is None:  # frees its address; whoever wants it still reads it
                    self._put(key_id, None, self._read_at.get(key_id, 0))
            self._stale.setdefault(key_id, False)
        return changed

    def _store(self, found: Found, ids: Iterable[str], started: int) -> None:
        for key_id in sorted(ids):  # the order of work must not depend on that of a set
            if self._read_at.get(key_id, 0) > started:
                continue
            old, new = self._found.get(key_id), found.get(key_id)
            if (
                isinstance(old, Balancer)
                and not isinstance(new, Unreadable)
                and (ref := self._object_in(old))
            ):
                if new is None or new.record.instance != old.record.instance:
                    self._former[ref] = old.record
                if self._cluster in old.record.staying and not (new and self._cluster in new.record.entries):
                    self._note_loss()
            self._put(key_id, new, started)

    def _note_loss(self) -> None:
        """The device has lost a record of ours, and so perhaps the peers' too, whose VIPs now look free."""
        self.invalidate_all()
        if self.admitted:
            self.hold_allocation()

    def _put(self, key_id: str, new: Balancer | Unreadable | None, tick: int) -> None:
        self._read_at[key_id] = tick
        self._stale.pop(key_id, None)
        old = self._found.pop(key_id, None)
        if isinstance(old, Balancer):
            self._unindex(key_id, old, new.record if isinstance(new, Balancer) else None)
        self._record_addresses(key_id, old, new)
        self._unmarked.discard(key_id)
        shared = new.record if isinstance(new, Balancer) and not new.record.key.cluster else None
        if shared and {*of_earlier_release(shared)} - {self._cluster}:
            self._unmarked.add(key_id)
        if not isinstance(new, Unreadable):
            self._unreadable_at.pop(key_id, None)
        elif isinstance(old, Balancer):
            self._unreadable_at[key_id] = (old.version,)
        if new is not None:
            self._found[key_id] = new
        if isinstance(new, Balancer) and (ref := self._object_in(new)):
            self._current.setdefault(ref, set()).add(key_id)
            self._missing.discard(ref)

    def _record_addresses(
        self, key_id: str, old: Balancer | Unreadable | None, new: Balancer | Unreadable | None
    ) -> None:
        taken = {}
        self._grouped.pop(key_id, None)
        if isinstance(new, Balancer):
            self._grouped |= {key_id: new.record.owner_id} if new.record.group else {}
            claim = Claim(f"the load balancer {new.record.instance}", new.record.owner_id)
            taken = dict.fromkeys(new.record.all_addresses, claim)
        left = (
            [each for each in old.record.all_addresses if each not in taken]
            if isinstance(old, Balancer)
            else []
        )
        owner = old.record.owner_id if isinstance(old, Balancer) else key_id
        freed = [each for each in left if self._recorded.get(each, Claim("")).key_id == owner]
        if freed and owner != key_id:  # others of its address group may stay
            rest = (self._found.get(each) for each, group in self._grouped.items() if group == owner)
            held = {address for e in rest if isinstance(e, Balancer) for address in e.record.all_addresses}
            freed = [each for each in freed if each not in held]
        self._recorded = with_changes(self._recorded, taken, freed)
        self._woken += sorted(self._awaiting_address) if left else ()

    def _unindex(self, key_id: str, old: Balancer, successor: Record | None) -> None:
        if successor and successor.entries.keys() - old.record.entries:
            self.last_arrival = self._monotonic()
        if ref := self._object_in(old):
            self._current[ref].discard(key_id)
            if not self._current[ref]:
                del self._current[ref]

    def _object_in(self, balancer: Balancer) -> Ref | None:
        """Returns the object for which this cluster has an entry or a member in a load balancer."""
        key, entry = balancer.record.key, balancer.record.entries.get(self._cluster)
        if entry is None and not any(balancer.members(self._cluster)):
            return None
        return Ref(key.kind, key.namespace, entry.name if entry else key.name)


def _is_same(old: Balancer | Unreadable | None, new: Balancer | Unreadable) -> bool:
    if not (isinstance(old, Balancer) and isinstance(new, Balancer)):
        return False
    if new.record.group:  # no version of its own tells of the others, or of their list
        return False
    return (old, old.edits, old.subnets, _health(old)) == (new, new.edits, new.subnets, _health(new))


def _health(balancer: Balancer) -> list[bool | None]:
    return [member.healthy for each in balancer.listeners.values() for member in each.members.values()]
