"""Wires the controller's parts together, without threads, so that a test or `akelb plan` can step it."""

import contextlib
import random
from collections import Counter
from collections.abc import Mapping

from akelb.config import Config
from akelb.controller.batching import Batch
from akelb.controller.budget import Budget
from akelb.controller.cluster_cache import ClusterCache
from akelb.controller.copies.copier import Copier
from akelb.controller.copies.keeper import Keeper
from akelb.controller.copies.restorer import Restorer
from akelb.controller.device_cache import DeviceCache
from akelb.controller.failures import Failures
from akelb.controller.poller import Poller
from akelb.controller.reconciler import Reconciler
from akelb.controller.routes.exchange import RouteExchange
from akelb.controller.state import States
from akelb.controller.status import StatusWriter
from akelb.controller.workqueue import WorkQueue
from akelb.errors import AccessDenied, Rejected, Unavailable
from akelb.ingress_vms.cache import StackCache
from akelb.ingress_vms.loop import StackLoop
from akelb.model.stacks import Stacks
from akelb.protocols import Cluster, ControlledDevice
from akelb.timing import Clock

SPARE_WORKERS = 2  # they keep the device busy while others plan, or write to Kubernetes
OTHER_ROUTES_PAUSE = 30.0  # seconds


class Controller:
    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        device: ControlledDevice,
        clock: Clock | None = None,
        rng: random.Random | None = None,
        stacks: Mapping[str, Stacks] | None = None,
    ) -> None:
        """`stacks` has a driver for each ingress class whose VMs Heat makes."""
        clock, stacks, self._rng = clock or Clock(), stacks or {}, rng or random.Random()
        self.config, self.cluster = config, cluster
        self.workers = config.bigip.max_in_flight + SPARE_WORKERS
        self.queue = queue = WorkQueue(monotonic := clock.monotonic)
        self.cluster_cache = objects = ClusterCache(config, queue.add, monotonic)
        self.device_cache = cache = DeviceCache(
            device.reader, device.addresses, device.registry, config.cluster, monotonic, queue.add
        )
        self.keeper = Keeper(config.cluster)
        self.copier = copier = Copier(config, cluster, device.copies, self.keeper, objects, cache, clock)
        restorer = Restorer(config, device, objects, cache, self.keeper, copier, clock)
        routes = RouteExchange(config, device.routes, objects, cache, queue.add, monotonic)
        budget = Budget(config, objects, cache, queue.add, monotonic)
        self.poller = Poller(
            config, device, objects, cache, queue, clock, self._rng, routes, copier, restorer, budget
        )
        stack_caches = {name: StackCache(name, monotonic) for name in stacks}
        self.stack_loops = {
            name: StackLoop(
                config, stacks[name], each, objects.refs, queue.add, lambda: cache.owns_name, monotonic
            )
            for name, each in stack_caches.items()
        }
        status, states, outcomes = StatusWriter(cluster, objects, monotonic), States(), Counter[str]()
        failures = Failures(status, cache, states, outcomes, self._rng)
        self.reconciler = Reconciler(
            config,
            device,
            objects,
            cache,
            stack_caches,
            status,
            failures,
            states,
            outcomes,
            clock,
            routes,
            self.keeper,
            budget,
        )

    def identify(self) -> None:
        """Reads this cluster's UID, which the first poll needs. Raises Unavailable."""
        self.device_cache.uid = self.cluster.uid()

    def list_cluster(self) -> None:
        """Fills the cluster cache once, in place of the watches. Raises Unavailable."""
        for kind in self.cluster_cache.kinds:
            self.cluster_cache.replace(kind, self.cluster.list(kind))
        for kind in self.cluster_cache.route_kinds:
            try:
                self.cluster_cache.routes.replace(kind, self.cluster.list(kind))
            except AccessDenied:
                self.cluster_cache.routes.deny(kind)
        self.look_for_other_routes()

    def look_for_other_routes(self) -> float:
        """Notes the kinds of routes that cannot be compared, and returns how long to wait."""
        with contextlib.suppress(Unavailable, Rejected):  # the watches report that Kubernetes is down
            self.cluster_cache.routes.note_unread(self.cluster.other_route_kinds())
        return OTHER_ROUTES_PAUSE

    @property
    def ready(self) -> bool:
        """Tells whether workers may plan: from whole caches, or to report that the device is down."""
        cache = self.device_cache
        return self.cluster_cache.synced and (cache.outage is not None or not cache.needs_reload)

    def next_timer(self) -> float | None:
        """Returns the monotonic time at which `work` next has something to do, unless news comes first."""
        return min(filter(None, (self.queue.next_timer(), self.copier.due_at())), default=None)

    def work(self, *, timeout: float = 0, express: bool = False) -> bool:
        """Reconciles the next object, and any that fit into its transaction. False if there was none.

        A worker that finds nothing to do stores the copy, so one write covers a burst of changes.
        """
        ref = self.queue.take(timeout=timeout, express=express) if self.ready else None
        if ref is None:
            self.copier.save()
            return False
        if self.ready:  # that may have changed during the wait
            Batch(self.reconciler, self.queue, self._rng).run(ref, express)
        else:
            self.queue.done(ref, 0)
        return True
