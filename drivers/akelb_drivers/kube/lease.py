"""Leader election on a Lease, with a fence for the leader's writes.

The leader trusts its lease for `renew_deadline` from the moment it *sent* its last successful renewal.
The others wait `duration` from the moment they *saw* that renewal, which is later. So however long requests
hang, the leader stops first, and no two clocks have to agree on the time.
"""

import math
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import quote

import structlog

from akelb.config import Config
from akelb.errors import AccessDenied, AkelbError, Conflict, NotLeader
from akelb.model import Object
from akelb_drivers.kube.api import Api, NotFound
from akelb_drivers.kube.cluster import KubeCluster
from akelb_drivers.kube.copy import CopyMap
from akelb_drivers.kube.credentials import default_namespace

log = structlog.get_logger()

LEASES_NAMED = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3D"
LOOK_PERIOD = 0.5  # how often a waiting replica reads the lease, and so how soon it sees a release


class Lease:
    """One term of leadership. Once it is lost or released, another term needs another `Lease`."""

    def __init__(
        self,
        cluster: Api,
        namespace: str,
        name: str,
        identity: str,
        *,
        duration: float = 15,
        renew_deadline: float = 10,
        retry_period: float = 2,
    ) -> None:
        if not 0 < retry_period < renew_deadline < duration:
            raise ValueError("a lease needs 0 < retry_period < renew_deadline < duration")
        self.identity = identity
        self.lost = threading.Event()
        self.obstacle: str | None = "the lease has not been read yet"  # None: it could take over
        self._api = cluster
        self._name = name
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{quote(namespace, safe='')}/leases"
        self._path = f"{self._collection}/{quote(name, safe='')}"
        self._duration = duration
        self._renew_deadline = renew_deadline
        self._retry_period = retry_period
        self._timeout = renew_deadline / 3  # leaves time to try again after a request hangs
        self._log = log.bind(lease=f"{namespace}/{name}", identity=identity)
        self._acquire_time = ""  # tells this term from that of another process with the same identity
        self._seen: Object = {}
        self._vacant_at = -math.inf
        self._valid_until: float | None = None
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name="lease", daemon=True)

    def acquire(self, stop: threading.Event) -> bool:
        """Blocks until it leads (True) or `stop` is set (False). It then renews until `release`."""
        while not stop.is_set():
            pause = min(LOOK_PERIOD, self._retry_period)
            try:
                acquired, self.obstacle = self._try_to_acquire(), None
                if acquired:
                    self._log.info("lease_acquired")
                    self._renewer.start()
                    return True
            except Conflict:
                self._log.debug("lease_contested")
            except AkelbError as error:
                self._log.warning("lease_not_acquired", error=str(error))
                self.obstacle, pause = f"the lease cannot be taken: {error}", self._retry_period
            until_vacant = self._vacant_at - time.monotonic()
            stop.wait(until_vacant if 0 < until_vacant < pause else pause)
        return False

    @property
    def was_abandoned(self) -> bool:
        """Whether the leader before this one never released the lease."""
        return bool(self._seen.get("holderIdentity"))

    def check(self) -> None:
        """Raises NotLeader unless this replica leads. It is the Fence, and sends no request."""
        if self._valid_until is None or self._released.is_set():
            raise NotLeader("this replica does not hold the lease")
        if self.lost.is_set() or time.monotonic() >= self._valid_until:
            self.lost.set()
            raise NotLeader("this replica has lost the lease")

    def release(self) -> None:
        """Gives the lease up for another replica to take at once. Call it after the last write.

        It never raises.
        """
        self._released.set()
        if self._valid_until is None:
            return
        self._renewer.join(self._renew_deadline)
        try:
            lease = self._read()
            if lease and self._is_ours(lease["spec"]):
                vacated = lease | {"spec": lease["spec"] | {"holderIdentity": ""}}
                self._api.request("PUT", self._path, vacated, timeout=self._timeout)
                self._log.info("lease_released")
        except AkelbError as error:
            self._log.warning("lease_not_released", error=str(error))

    def holder(self) -> str | None:
        """Asks the API server who leads. For display only: it judges expiry by the wall clock."""
        spec = (self._read() or {}).get("spec", {})
        if not spec.get("holderIdentity") or not spec.get("renewTime"):
            return None
        age = (datetime.now(UTC) - datetime.fromisoformat(spec["renewTime"])).total_seconds()
        return str(spec["holderIdentity"]) if age < self._duration_of(spec) else None

    def exists(self) -> bool:
        return self._read() is not None

    def _try_to_acquire(self) -> bool:
        lease = self._read()
        spec = lease["spec"] if lease else {}
        if not self._is_ours(spec):  # it is ours where an earlier try landed but its answer was lost
            if spec != self._seen:
                self._note(spec)
            if time.monotonic() < self._vacant_at:
                return False
            self._acquire_time = _now()
        self._write(lease)
        return True

    def _note(self, spec: Object) -> None:
        holder = spec.get("holderIdentity")
        if holder and holder != self._seen.get("holderIdentity"):
            self._log.info("lease_held_elsewhere", holder=holder)
        last = spec or self._seen  # whoever held a lease that was deleted may still trust it
        last_holder = last.get("holderIdentity")
        self._vacant_at = time.monotonic() + self._duration_of(last) if last_holder else -math.inf
        self._seen = spec

    def _keep_renewing(self) -> None:
        try:
            while not self._released.wait(max(0, min(self._retry_period, self._time_left()))):
                self._renew()
        except NotLeader as error:
            if not self._released.is_set():
                self._log.error("lease_lost", error=str(error))
        finally:
            if not self._released.is_set():
                self.lost.set()

    def _renew(self) -> None:
        try:
            self.check()
            lease = self._read()
            if lease and not self._is_ours(lease["spec"]):
                raise NotLeader(f"the lease went to {lease['spec'].get('holderIdentity') or 'nobody'}")
            self.check()
            self._write(lease)
        except NotLeader:
            raise
        except AkelbError as error:
            self._log.warning("lease_not_renewed", error=str(error))

    def _read(self) -> Object | None:
        try:
            return {"spec": {}} | self._api.request("GET", self._path, timeout=self._timeout)
        except NotFound:
            return None

    def _write(self, lease: Object | None) -> None:
        """Writes the lease, on condition that its version is that of `lease`, or that there is none."""
        before = lease["spec"] if lease else {}
        changes_hands = lease is not None and not self._is_ours(before)
        spec = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "acquireTime": self._acquire_time,
            "renewTime": _now(),
            "leaseTransitions": before.get("leaseTransitions", 0) + changes_hands,
        }
        body = {"metadata": lease["metadata"] if lease else {"name": self._name}, "spec": spec}
        method, path = ("PUT", self._path) if lease else ("POST", self._collection)
        sent = time.monotonic()
        self._api.request(method, path, body, timeout=self._timeout)
        self._valid_until = sent + self._renew_deadline

    def _is_ours(self, spec: Object) -> bool:
        return (spec.get("holderIdentity"), spec.get("acquireTime")) == (self.identity, self._acquire_time)

    def _duration_of(self, spec: Object) -> float:
        return float(spec.get("leaseDurationSeconds") or self._duration)

    def _time_left(self) -> float:
        return (self._valid_until or 0) - time.monotonic()


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass
class Election:
    """The controllers' election as a command sees it, from outside their namespace."""

    _config: Config
    _cluster: KubeCluster

    def leader(self) -> str | None:
        """Says which controller has the Lease, if any."""
        for namespace in self._namespaces:
            if holder := self._lease(namespace).holder():
                return f"{holder} holds the Lease {namespace}/{self._config.leader_election.name}"
        return None

    def has_had_leader(self) -> bool:
        return any(self._lease(each).exists() for each in self._namespaces)

    def copy_map(self) -> CopyMap:
        """Returns where the controller keeps its copy."""
        election = self._config.leader_election
        try:
            namespaces = self._namespaces if election.enabled else []
        except AccessDenied:
            namespaces = []
        return CopyMap.beside(election, next(iter(namespaces), ""))

    def _lease(self, namespace: str) -> Lease:
        return Lease(self._cluster, namespace, self._config.leader_election.name, identity="")

    @cached_property
    def _namespaces(self) -> list[str]:
        """Where the Lease may be: by default in the controller's namespace, which is not ours."""
        election = self._config.leader_election
        if election.namespace:
            return [election.namespace]
        try:
            leases = self._cluster.request("GET", LEASES_NAMED + election.name)["items"]
        except AccessDenied:
            if self._config.kubeconfig is not None:
                raise
            return [default_namespace()]
        return [lease["metadata"]["namespace"] for lease in leases]
