"""Keeps the device cache current: a cheap poll for peers' changes, and now and then a whole read."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

import structlog

from akelb.config import Config
from akelb.controller.budget import Budget
from akelb.controller.cluster_cache import ClusterCache
from akelb.controller.copies.copier import Copier
from akelb.controller.copies.restorer import Restorer
from akelb.controller.device_cache import ALLOCATION_HOLD, MANY_CHANGES, DeviceCache
from akelb.controller.failures import best_effort
from akelb.controller.routes.exchange import RouteExchange
from akelb.controller.whole_reads import WholeReads
from akelb.controller.workqueue import WorkQueue
from akelb.errors import AccessDenied, AkelbError, NotLeader, Unavailable
from akelb.model import Key, Ref
from akelb.model.commands.runs import Run
from akelb.model.probes import Probes, count_probes
from akelb.planning.lifecycle.rebuilding import was_rebuilt
from akelb.planning.snapshot import keys_of
from akelb.protocols import ControlledDevice, Found, Maintenance, Versions
from akelb.sources.objects import is_deleting, ready_of
from akelb.sources.source import Source
from akelb.timing import Backoff, Clock

log = structlog.get_logger()

ROTA = 10  # resyncs, in which every object is planned once even if nothing has changed for it
SETBACKS = 2  # whole reads in a row that may fail before that counts as an outage
LISTING_WAIT = 5.0  # seconds that the first whole read waits for the listings of Kubernetes
LONG_LISTING, QUIET_AFTER = 500, 60.0  # load balancers, and seconds without a change that halve their polls


class _NotListed(Exception):
    """The device has been read, but Kubernetes has not."""


@dataclass
class Poller:
    """Runs on one thread, which alone touches its fields. Only `maintain` may run on another."""

    config: Config
    device: ControlledDevice
    cluster_cache: ClusterCache
    cache: DeviceCache
    queue: WorkQueue
    clock: Clock
    rng: random.Random
    routes: RouteExchange
    copier: Copier
    restorer: Restorer
    budget: Budget

    def __post_init__(self) -> None:
        self.maintenance = Maintenance(False, False)
        self.runs: tuple[Run, ...] = ()  # the stored migrations, for the metrics
        self._run_names: frozenset[str] = frozenset()
        self._runs_due = False
        self.probes = Probes()  # as of the last resync
        self._reads = WholeReads(self.device.reader, self.config.resync_interval, self.clock.monotonic)
        self._unit = ""
        self._unusable: dict[str, str] = {}  # the hosts, as of the last resync
        self._failures = self._turn = 0
        self._versions: Versions | None = None
        self._changed_at = self.clock.monotonic()  # when a poll last differed from the one before
        self._skipped = False  # the last round's poll was

    def sync(self, *, resync: bool = False, maintain: bool = True) -> float:
        """Runs one round, and returns how long to wait for the next."""
        if not self.copier.load():  # the workers wait for the first whole read, and so for this
            return self.config.poll_interval
        self._skipped = not resync and self._may_skip_poll()
        if self._skipped:
            return self._finish_round(maintain)
        answered = False
        try:
            versions, changed = self._poll()
            answered = True
            self._resync_if_due(resync, changed, len(versions.balancers))
        except NotLeader:
            raise
        except _NotListed:
            return 0
        except AkelbError as error:
            self._failures += 1
            if answered and self._is_setback(error):
                log.warning("resync_failed", error=str(error))
                return self.config.poll_interval
            self._note_outage(error)
            return Backoff(2 * self.config.poll_interval).delay(self._failures, self.rng)
        self._failures = 0
        self.restorer.sync(versions)
        return self._finish_round(maintain)

    def _finish_round(self, maintain: bool) -> float:
        if self._runs_due:
            self._read_runs()
        if self.cache.admitted:
            self.budget.review()
            self.routes.sync()
            with best_effort("addresses_not_read"):
                self.cache.watch_addresses()
            with best_effort("clean_up_failed"):
                self.device.sweeper.sweep()
        if maintain:
            self.maintain()
        return max(0, min(self.config.poll_interval, self._resync_due() - self.clock.monotonic()))

    def maintain(self) -> float:
        """Saves and synchronises, and returns how long to wait. The next poll finds an outage."""
        if not self.cache.admitted:  # it writes nothing, so it owes nothing
            self.maintenance = Maintenance(False, False)
        elif self.cache.outage is None:
            with best_effort("maintenance_failed"):
                self.maintenance = self.device.saving.maintain()
        return self.config.poll_interval

    def _poll(self) -> tuple[Versions, int]:
        """Returns the listing, and how many objects a peer's changes concern."""
        versions, changed = self.cache.poll(self._register, self.restorer.correct_marks)
        if versions.unit != self._unit:  # a failover may lose members without changing a version
            self.cache.invalidate_all()
            self._unit = versions.unit
        if versions != self._versions:
            self._versions, self._changed_at = versions, self.clock.monotonic()
        if versions.runs != self._run_names:
            self._run_names, self._runs_due = versions.runs, True
        return versions, changed

    def _may_skip_poll(self) -> bool:
        """Polls are most of what an idle controller reads, so a large, quiet partition gets half."""
        now = self.clock.monotonic()
        is_large = self._versions and len(self._versions.balancers) >= LONG_LISTING
        is_quiet = now >= self._changed_at + QUIET_AFTER and not (self._failures or self.cache.needs_reload)
        return bool(is_large) and is_quiet and now < self._resync_due() and not self._skipped

    def _resync_if_due(self, resync: bool, changed: int, total: int) -> None:
        # The workers have begun to read these by name, and get through some 30 during a whole read.
        cheaper = changed > 30 + total // 40
        everything = resync or self.cache.needs_reload
        if everything or cheaper or self.clock.monotonic() >= self._resync_due():
            self._resync(everything, total, forced=everything or cheaper)

    def _is_setback(self, error: AkelbError) -> bool:
        """Whether a whole read that failed, on a device that answers the poll, is just tried again."""
        transient = isinstance(error, Unavailable) and not isinstance(error, AccessDenied)
        return transient and self.cache.outage is None and self._failures <= SETBACKS

    def _note_outage(self, error: AkelbError) -> None:
        known = self.cache.outage
        if str(error) != str(known):
            log.warning("device_unavailable", error=str(error))
        self.cache.outage = error if isinstance(error, Unavailable) else Unavailable(str(error))
        self.cache.invalidate_all()  # the outage may be a reboot
        if known is None:
            self.queue.add(self.cluster_cache.refs())

    def _read_runs(self) -> None:
        """Takes one request for each run that is new or has a heartbeat. The next poll retries a failure."""
        with best_effort("runs_not_read"):
            self.runs, self._runs_due = self.device.runs.read(fresh=False).items, False

    def _resync_due(self) -> float:
        """Returns the time of the next resync. A backlog puts it off by up to one more interval."""
        delay = self.config.resync_interval if len(self.queue) > MANY_CHANGES else 0
        return self._reads.next_resync + delay

    def _register(self) -> None:
        cache = self.cache
        if cache.admitted:  # the device has lost the registration, or this cluster was evicted
            cache.invalidate_all()
        registration = self.device.registry.register(self.config.cluster, cache.uid, polled=True)
        if cache.admitted and not registration.evicted:  # the peers' VIPs may be lost with it
            cache.hold_allocation()
        if registration == cache.registration:
            return
        cache.invalidate_all()
        cache.registration = registration
        if cache.admitted:
            log.info("cluster_registered", cluster=registration.cluster)
        elif registration.evicted:
            log.error("cluster_evicted", mend=f"akelb admit {registration.cluster}")
        else:
            log.error("cluster_name_taken", cluster=registration.cluster, by_uid=registration.uid)

    def _take_in(self, found: Found) -> None:
        self.routes.compare()
        if not self.cache.loaded and was_rebuilt(found, self.clock.wall(), within=ALLOCATION_HOLD):
            self.cache.hold_allocation()  # as the process before this one did

    def _resync(self, everything: bool, total: int, forced: bool) -> None:
        unchanged = set(self.cache.refs())

        def read() -> None:
            nonlocal unchanged
            unchanged = self.cache.reload(self._publishing, self._take_in)

        self._reads.run(read, total, forced)
        if self.cache.outage is not None:
            log.info("device_available")
            self.cache.outage = None
        self._runs_due = True  # a heartbeat that stops changes no name
        refs = list(dict.fromkeys((*self.cluster_cache.refs(), *self.cache.refs())))
        self._count_probes()
        self.copier.recheck()
        self._turn = (self._turn + 1) % ROTA
        unusable = dict(self.device.reader.unusable_hosts())
        if unusable != self._unusable:  # any object may gain or lose a host
            everything, self._unusable = True, unusable
        due = set(refs if everything else refs[self._turn :: ROTA])
        self.queue.add(ref for ref in refs if ref in due or not (ref in unchanged and self._is_ready(ref)))

    def _count_probes(self) -> None:
        last, self.probes = self.probes, count_probes(self.cache.balancers(), self.config.bigip.max_probes)
        if self.probes.is_too_many and not last.is_too_many:
            log.warning("too_many_probes", load=str(self.probes), mend=self.probes.why)

    def _publishing(self) -> dict[Ref, Iterator[str]]:
        if not self.cluster_cache.await_synced(LISTING_WAIT):
            raise _NotListed
        sources = map(self.cluster_cache.source, self.cluster_cache.refs())
        return {
            each.ref: self._ids_of(each)
            for each in sources
            if each and each.obj.get("publishedHere") and not is_deleting(each.obj)
        }

    def _ids_of(self, source: Source) -> Iterator[str]:
        """It is lazy, because only those of an object that is in no record are asked for."""
        ref, name = source.ref, self.config.cluster
        yield from (key.id for key in (*keys_of(ref, source, name), Key(*ref), Key(*ref, name)))

    def _is_ready(self, ref: Ref) -> bool:
        condition = ready_of(self.cluster_cache.get(ref) or {})
        return condition is not None and condition.ready
