"""Puts reservations and evictions back on a device that has lost them. `planning.restoring` has the rules.

The ledger changes only together with this cluster's count, in a transaction that deletes the count which
the poll listed. So nothing that was read from a device on its way back in time gets into the ledger.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import structlog

from akelb.changes import Commit
from akelb.config import Config
from akelb.controller.cluster_cache import ClusterCache
from akelb.controller.copies.copier import Copier
from akelb.controller.copies.keeper import Keeper
from akelb.controller.device_cache import ALLOCATION_HOLD, DeviceCache
from akelb.controller.failures import best_effort
from akelb.errors import AddressTaken, Conflict, Rejected
from akelb.model import Balancer
from akelb.model.keeping import Count, Ledger, Mark, Roll
from akelb.planning import restoring
from akelb.planning.snapshot import keys_of
from akelb.protocols import ControlledDevice, Versions
from akelb.sources.annotations import group_of
from akelb.sources.objects import published
from akelb.timing import Clock

log = structlog.get_logger()

COMMITS = 20  # of each kind between two polls
OBJECTION_TIME = ALLOCATION_HOLD  # seconds in which a peer may lift a restored mark, before any drain


@dataclass
class Restorer:
    """Runs on the poller's thread."""

    config: Config
    device: ControlledDevice
    objects: ClusterCache
    cache: DeviceCache
    keeper: Keeper
    copier: Copier
    clock: Clock

    def __post_init__(self) -> None:
        self._marks: dict[str, Mark] = {}  # on the device
        self._marks_as_of: tuple[Roll, int] | None = None  # the listing, and the number of whole reads
        self._restored_since: dict[Mark, float] = {}
        self._witness: Count | None = None  # stands for the count while things are being put back

    def correct_marks(self, versions: Versions) -> bool:
        """Puts evictions back, or lifts them again. Returns whether it may have changed the device.

        It comes before this cluster registers, since that may be the one which is evicted.
        """
        if not self.copier.in_use or self._is_another_clusters_name():
            return False
        ledger, went_back = self.keeper.ledger, self._went_back(versions)
        if went_back:
            self.cache.hold_allocation()
        begins = went_back and self._counts(versions) != (self._witness,)
        corrections = []
        try:
            if begins:
                self._begin(versions)
            self._read_marks(versions.roll)
            corrections = list(restoring.corrections(ledger, self._marks, went_back))
            for mark, stands in corrections:
                self._correct(mark, stands)
        except Rejected as error:
            log.warning("evictions_not_restored", error=str(error))
        return begins or bool(corrections)

    def sync(self, versions: Versions) -> None:
        """Does the rest, after the poll that listed `versions` and any whole read that was due."""
        if not self.copier.in_use or self.cache.needs_reload:
            return
        if self._is_another_clusters_name():  # that cluster has the count now, and this ledger would go stale
            if self.keeper.ledger != Ledger():
                self.keeper.keep(Ledger())
            return
        went_back = self._went_back(versions)
        with best_effort("restore_failed"):
            self._read_marks(versions.roll)
            if any(restoring.corrections(self.keeper.ledger, self._marks, False)):
                return
            self._read_vacated()
            is_freed = self._commit_some(self._freeings(went_back))
            if not went_back:
                self._follow(versions)
            elif self._reserve(versions) and is_freed and self._counts(versions) == (self._witness,):
                self._raise_count(versions, self.keeper.ledger)
        with best_effort("restore_failed"):
            self._commit_some(self._evictions())

    @property
    def is_evicting(self) -> bool:
        """Tells whether a cluster that is evicted again has yet to be taken out of a VIP."""
        return next(self._come_back(), None) is not None

    def _is_another_clusters_name(self) -> bool:
        return self.cache.registration.uid not in ("", self.cache.uid)

    def _counts(self, versions: Versions) -> tuple[Count, ...]:
        return versions.roll.counts.get(self.config.cluster, ())

    def _number(self, versions: Versions) -> int:
        return max((each.number for each in self._counts(versions)), default=0)

    def _went_back(self, versions: Versions) -> bool:
        return self._number(versions) < self.keeper.ledger.number

    def _begin(self, versions: Versions) -> None:
        """Gives the count a new token, so that raising it fails if the device goes back once more."""
        log.warning("device_went_back")
        self.cache.invalidate_all()
        self._witness = self.device.counts.replace(
            self.config.cluster, self._counts(versions), self._number(versions)
        )

    def _read_marks(self, roll: Roll) -> None:
        if self._marks_as_of != (roll, self.cache.reloads):
            known, self._marks = self._marks, dict(self.device.registry.marks(roll.barred))
            if self._marks.keys() - known.keys():  # its VIPs become reservations, and some may be new here
                self.cache.invalidate_all()
            if any(each.restored for name, each in known.items() if name not in self._marks):
                self.cache.hold_allocation()  # the peer that has lifted it is only now back
            self._marks_as_of = roll, self.cache.reloads
            now, since = self.clock.monotonic(), self._restored_since
            self._restored_since = {m: since.get(m, now) for m in self._marks.values() if m.restored}

    def _read_vacated(self) -> None:
        """Follows the records that are reserved, or soon may be. No object of this cluster reads those."""
        outdated = self.cache.outdated_of_others()
        if ids := [each.key.id for each in outdated if each.staying.keys() <= self._marks.keys()]:
            self.cache.refresh(ids[:COMMITS])

    def _correct(self, mark: Mark, stands: bool) -> None:
        self._marks_as_of = None
        registry = self.device.registry
        if registry.restore(mark) if stands else registry.lift(mark):
            log.warning("eviction_restored" if stands else "admission_restored", cluster=mark.cluster)
            self.cache.invalidate_all()

    def _follow(self, versions: Versions) -> None:
        ledger = restoring.following(
            self.keeper.ledger, self.cache.balancers(), versions.balancers, self._marks
        )
        if ledger != self.keeper.ledger:
            self._raise_count(versions, ledger)

    def _raise_count(self, versions: Versions, ledger: Ledger) -> None:
        # With the time in it, it is above that of any archive, even if the copy has been lost since.
        number = max(ledger.number + 1, self._number(versions) + 1, int(self.clock.wall()))
        self.device.counts.replace(self.config.cluster, self._counts(versions), number)
        self.keeper.keep(replace(ledger, number=number))

    def _reserve(self, versions: Versions) -> bool:
        """Puts some reservations back. Returns whether that was all of them."""
        missing = [
            e for key, e in self.keeper.ledger.reservations.items() if key.id not in versions.balancers
        ]
        # The status of an evicted cluster may still show what its eviction has reserved.
        in_status = self.objects.published_vips() if self.cache.admitted else ()
        for reservation in missing[:COMMITS]:
            commit = restoring.plan_reservation(reservation, self.cache.address_owners(), in_status)
            try:
                if commit is None:
                    raise AddressTaken("its address is in use")
                self._commit(commit)
            except (AddressTaken, Rejected) as error:
                log.warning("reservation_not_restored", vip=str(reservation.key), cause=str(error))
                self.keeper.keep(restoring.without(self.keeper.ledger, reservation.key))
        return len(missing) <= COMMITS

    def _freeings(self, went_back: bool) -> Iterator[Commit]:
        balancers = self.cache.balancers()
        is_needed = self.cache.admitted and any(map(restoring.is_restored_reservation, balancers))
        publishers = list(self._publishers()) if is_needed else []
        for balancer in balancers:
            if commit := restoring.plan_freeing(self.keeper.ledger, balancer, publishers, went_back):
                yield commit

    def _publishers(self) -> Iterator[restoring.Publisher]:
        """Yields the objects whose VIP the device lacks."""
        for ref in self.objects.refs():
            obj = None if self.cache.has(ref) else self.objects.get(ref)
            source = self.objects.source(ref) if obj and obj.get("publishedHere") else None
            if source and source.asks_for_vip() and (keys := keys_of(ref, source, self.config.cluster)):
                group_id = keys[0].group_id(group_of(source.obj))
                yield restoring.Publisher([key.id for key in keys], published(source.obj), group_id)

    def _come_back(self) -> Iterator[tuple[Balancer, str]]:
        marked = {mark.cluster for mark in self._restored_since}
        for balancer in self.cache.balancers() if self.cache.admitted else ():
            yield from ((balancer, name) for name in restoring.evicted_again(balancer, marked))

    def _evictions(self) -> Iterator[Commit]:
        due = self.clock.monotonic() - OBJECTION_TIME
        in_doubt = {mark.cluster for mark, since in self._restored_since.items() if since > due}
        for balancer, name in self._come_back():
            if commit := (
                restoring.plan_demotion(balancer, name)
                if name in in_doubt
                else restoring.plan_eviction(balancer, name, self.clock.wall())
            ):
                yield commit

    def _commit_some(self, commits: Iterator[Commit]) -> bool:
        """Applies the first commits, and passes over one that is refused. Returns whether none is left."""
        is_done = True
        for commit in itertools.islice(commits, COMMITS):
            try:
                self._commit(commit.capped())
            except Conflict:
                is_done = False
                self.cache.refresh(commit.ids)
            except Rejected as error:
                log.warning("restore_failed", vip=str(commit.key), error=str(error))
        return is_done and next(commits, None) is None

    def _commit(self, commit: Commit) -> None:
        (result,) = self.device.writer.apply([commit])
        log.info("committed", object=str(commit.key), change=commit.summary)
        self.cache.store(commit.key.id, result)
        self.device.sweeper.release([commit], self.cache.balancers())
