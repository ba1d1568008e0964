"""What the core needs from the drivers.

The device comes in parts, so that each consumer takes only what it uses. Any call may come first. Every read
is complete, or raises Unavailable.
"""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple, Protocol

from akelb.changes import Commit
from akelb.model import Balancer, Claim, Condition, Kind, Object, Original, Ref, Registration, Unreadable
from akelb.model.adoption import ForeignVip
from akelb.model.classes import SiteObject
from akelb.model.commands.history import Action, History
from akelb.model.commands.runs import Run, Runs
from akelb.model.groups import Group
from akelb.model.keeping import Copy, Count, Mark, Roll
from akelb.model.listeners import Port
from akelb.model.records import Orphans
from akelb.model.routes import RouteTable, Tables
from akelb.model.subnets import Subnets

Found = Mapping[str, Balancer | Unreadable]
"""Load balancers by `Key.id`."""


class Versions(NamedTuple):
    balancers: Mapping[str, tuple[str, ...]]  # by `Key.id`: its version, and any stray one not yet swept
    admitted: bool  # the registration that `register` found is still in force
    unit: str  # which unit answered; after a failover, equal versions do not prove equal state
    give_way: Mapping[str, float] = MappingProxyType({})  # by `Key.id`: seconds for routine commits to wait
    runs: frozenset[str] = frozenset()  # names, which change whenever a stored migration does
    roll: Roll = Roll()


class Maintenance(NamedTuple):
    """Whether the device has changes of ours that a reboot, or a failover, would lose."""

    unsaved: bool
    unsynced: bool
    blocked: bool = False  # a sync would overwrite the standby's own changes


class Sync(Enum):
    """Whether what is on the device would outlast a failover."""

    IN_STEP = auto()  # also a standalone device
    BEHIND = auto()  # the standby lacks changes, or may
    BLOCKED = auto()  # the standby has changes of its own, which a sync would overwrite
    UNKNOWN = auto()


class SyncState(NamedTuple):
    sync: Sync
    why: str = ""  # with the fix


class Durability(NamedTuple):
    risks: tuple[str, ...] = ()  # what could undo the changes, each with its cause
    waived: str = ""  # what the configuration leaves to others


class DeviceReader(Protocol):
    """Reads the load balancers."""

    def versions(self) -> Versions:
        """Polls the active unit for every record's version, in one cheap request."""

    def observe(self, ids: Collection[str], known: Found | None = None) -> Found:
        """Reads these load balancers. An id is left out only if its absence was confirmed.

        For those that are `known`, it may save requests by reading only the record and the members.
        """

    def observe_members(self, known: Found) -> Found:
        """Does what `observe` does for these, from listings: a few large requests instead of two for each."""

    def observe_all(self, *, polled: bool = False) -> Found:
        """Reads them all from the active unit. A caller that has just `polled` saves asking which that is."""

    def fingerprint(self) -> str | None:
        """Returns a text that stays the same only while a whole read would. None: it cannot tell."""

    def unusable_hosts(self) -> Mapping[str, str]:
        """Returns the addresses that cannot be members, each with the cause and the fix. Sends no request."""

    def subnets(self) -> Subnets:
        """Returns those that the device is on, as of the last whole read. Sends no request."""

    def orphans(self) -> Orphans:
        """Returns those of the last whole read. Sends no request."""

    def has_earlier_release(self) -> bool:
        """Tells whether an admitted cluster runs 0.2 or 0.1. Sends a request only for one that is new."""


class DeviceWriter(Protocol):
    def cost(self, commit: Commit) -> int:
        """Estimates how many requests a commit takes."""

    def apply(self, commits: Sequence[Commit]) -> list[Balancer | None]:
        """Applies all of the commits or none, and returns the load balancer that each left.

        Their `flushes` come first, and are not undone. A refused one is marked so, and fails nothing.
        Raises Conflict (out of date: replan), Rejected (tell the user) or Unavailable (outcome unknown).
        """


class Sweeper(Protocol):
    """Removes nodes, monitors and profiles."""

    def release(self, commits: Sequence[Commit], others: Iterable[Balancer]) -> None:
        """Removes those that these commits freed, unless `others` use them."""

    def sweep(self) -> None:
        """Removes those that whole reads have long enough found unused."""


class Addresses(Protocol):
    def claims(self, *, fresh: bool = False) -> Mapping[str, Claim]:
        """Returns the addresses that objects on the device use, as last read. The mapping never changes.

        With `fresh`, it first rereads any that may be old.
        """

    def released(self, addresses: Collection[str]) -> set[str]:
        """Returns those of the addresses that somebody other than akelb had, and has let go of since."""


class SiteObjects(Protocol):
    def look_for(self, objects: Iterable[SiteObject]) -> None:
        """Finds out which of them cannot be attached, unless it has just done so."""

    def unusable(self) -> Mapping[SiteObject, str]:
        """Returns those that it has just found so, each with the cause. Sends no request."""


class AddressGroups(Protocol):
    def read(self, group_id: str) -> Group:
        """Returns a group as of the last poll, or later. A commit that an old view would spoil fails."""


def with_changes(
    claims: dict[str, Claim], taken: Mapping[str, Claim], freed: Collection[str]
) -> dict[str, Claim]:
    """Returns a changed copy of the claims, or if nothing changes the claims themselves."""
    if not freed and all(claims.get(address) == claim for address, claim in taken.items()):
        return claims
    changed = claims.copy()
    for address in freed:
        changed.pop(address, None)
    changed.update(taken)
    return changed


class Registrar(Protocol):
    """What a controller does with its own cluster's registration, and with evictions that were lost."""

    def register(self, cluster: str, uid: str, *, polled: bool = False) -> Registration:
        """Takes the name if it is free, and returns its registration, whoever made it.

        `polled` says that the versions have just been listed.
        """

    def bar_late_commits(self) -> None:
        """Makes sure that no load balancer whose creation this cluster gave up on can still appear."""

    def marks(self, clusters: Collection[str]) -> Mapping[str, Mark]:
        """Reads these registrations, and returns the marks of those that are evicted."""

    def restore(self, mark: Mark) -> bool:
        """Evicts a cluster again, unless its name is another's or was freed. Returns whether it wrote."""

    def lift(self, mark: Mark) -> bool:
        """Frees a name, if it has that very mark. Returns whether it wrote."""


class Registry(Registrar, Protocol):
    def read(self) -> Mapping[str, Registration]: ...

    def evict(self, cluster: str) -> None:
        """Marks a cluster as evicted, so that no commit of its controller can put it into a VIP."""

    def admit(self, cluster: str) -> None:
        """Frees an evicted name."""


class CountStore(Protocol):
    def replace(self, cluster: str, old: Collection[Count], number: int) -> Count:
        """Stores a cluster's count in the place of `old`. Raises Conflict if any of those is gone."""


class CopyFormat(Protocol):
    """Writes a cluster's copy with the fields that the device's own rows have. It sends no request."""

    def encode(self, copy: Copy) -> bytes:
        """Raises Rejected if the copy is too large for Kubernetes."""

    def decode(self, data: bytes) -> Copy:
        """Leaves out an entry that is garbled. Raises Rejected if the whole is, or LaterFormat."""


class RunReader(Protocol):
    def read(self, *, fresh: bool = True) -> Runs:
        """Reads the stored migrations. Without `fresh`, the last listing of the device may name them.

        Raises Conflict if they keep changing. Those that no command is working on cost no further request.
        """


class RunStore(RunReader, Protocol):
    def replace(self, old: Sequence[Run], new: Sequence[Run], seen: Runs | None = None) -> list[Run]:
        """Replaces stored migrations all at once, and returns the new ones.

        With `seen`, raises Conflict if any command has taken a run since that was read. Without it, the
        caller holds `old`, and gets Superseded if it no longer does.
        """

    def beat(self, run: Run) -> None:
        """Records that a run's command is alive. Raises Superseded."""


class RouteStore(Protocol):
    def read(self, *, fresh: bool = False) -> Mapping[str, Tables]:
        """Returns the published routes by `Key.id`, as last read. A whole read of the device includes them.

        With `fresh`, it first rereads those that may have changed. An unchanged table stays the same object.
        """

    def publish(self, key_id: str, cluster: str, table: RouteTable | None) -> None:
        """Stores a cluster's routes in one request, if they have changed. None removes them."""


class HistoryStore(Protocol):
    def read(self) -> History: ...

    def write(self, action: Action) -> None:
        """Adds an operator's action, or updates the one with its id."""


class Saving(Protocol):
    def maintain(self, *, flush: bool = False) -> Maintenance:
        """Saves and synchronises recent changes, if that is due or `flush` is set."""


class Securing(Saving, Protocol):
    """What commands do about reboots and failovers. No method raises: a result has the cause."""

    def secure(self, *, only_own: bool = False) -> Durability:
        """Saves and synchronises now, and waits for both. With `only_own`, not unless this process wrote."""

    def pass_on(self) -> None:
        """Starts a sync if one is due and safe. It neither saves nor waits."""

    def sync_state(self) -> SyncState:
        """Reads whether a pair is in sync."""


class ForeignVips(Protocol):
    """The VIPs that akelb did not make."""

    def read(
        self, addresses: Collection[str] | None = None, ports: Collection[Port] = ()
    ) -> list[ForeignVip]:
        """Reads those on these addresses, or all that the account can see. Given ports are judged alone."""

    def require_editable(self, originals: Sequence[Original]) -> None:
        """Raises AccessDenied unless the account may park these virtual servers. It changes nothing."""


class ControlledDevice(Protocol):
    """The parts that a controller uses."""

    @property
    def reader(self) -> DeviceReader: ...
    @property
    def writer(self) -> DeviceWriter: ...
    @property
    def sweeper(self) -> Sweeper: ...
    @property
    def addresses(self) -> Addresses: ...
    @property
    def site(self) -> SiteObjects: ...
    @property
    def address_groups(self) -> AddressGroups: ...
    @property
    def registry(self) -> Registrar: ...
    @property
    def runs(self) -> RunReader: ...
    @property
    def routes(self) -> RouteStore: ...
    @property
    def saving(self) -> Saving: ...
    @property
    def counts(self) -> CountStore: ...
    @property
    def copies(self) -> CopyFormat: ...


class Device(ControlledDevice, Protocol):
    """All of the parts, for an operator's commands."""

    @property
    def registry(self) -> Registry: ...
    @property
    def runs(self) -> RunStore: ...
    @property
    def saving(self) -> Securing: ...
    @property
    def history(self) -> HistoryStore: ...
    @property
    def foreign(self) -> ForeignVips: ...


class Sink(Protocol):
    """Where a watch delivers. Its calls come from one thread for each kind."""

    def replace(self, kind: Kind, objects: list[Object]) -> None:
        """Replaces all objects of a kind with a complete listing."""

    def update(self, kind: Kind, obj: Object) -> None: ...

    def remove(self, kind: Kind, obj: Object) -> None: ...


class OptionalSink(Sink, Protocol):
    """Where a watch delivers a kind that akelb can do without."""

    def deny(self, kind: Kind) -> None:
        """Notes that the kind may not be read, until the next `replace`."""


class Cluster(Protocol):
    """One Kubernetes API server. Any call but `watch` and `record_event` may raise Unavailable."""

    def uid(self) -> str:
        """Returns the UID of the kube-system namespace, which identifies the cluster."""

    def list(self, kind: Kind) -> list[Object]:
        """Returns a consistent and complete listing, from every namespace. A CRD that is absent has none."""

    def get(self, ref: Ref) -> Object | None:
        """Reads from the API server, never a cache. Returns None only if the object does not exist."""

    def watch(self, kind: Kind, sink: Sink, stop: threading.Event, relist_interval: float) -> None:
        """Lists and then watches until `stop`. Retries every failure, and gives no partial listing."""

    def watch_optional(
        self, kind: Kind, sink: OptionalSink, stop: threading.Event, relist_interval: float
    ) -> None:
        """Does as `watch`, but takes a lack of rights calmly: it tells the sink, and tries again later."""

    def other_route_kinds(self) -> tuple[str, ...]:
        """Returns the kinds of routes that the cluster has, and that akelb does not read."""

    def set_finalizer(self, ref: Ref, obj: Object, present: bool) -> Object | None:
        """Adds or removes the finalizer. Returns None if the object is then gone. May raise Conflict."""

    def set_status(
        self,
        ref: Ref,
        obj: Object,
        addresses: Sequence[str] | None,
        condition: Condition | None,
        others: Mapping[str, Condition | None] | None = None,
        proxied: bool = False,
    ) -> Object:
        """Publishes the VIPs (None: as they are) and, on a Service, sets or removes the Ready condition.

        The same write sets or removes the `others`, by type. `proxied` makes a Service's `ipMode` Proxy.
        Raises Conflict if `obj` is out of date or gone.
        """

    def record_event(self, ref: Ref, uid: str, condition: Condition) -> None:
        """Records an Event: Normal if routine, else a Warning. A failure is logged, not raised."""

    def read_copy(self) -> bytes | None:
        """Returns what `write_copy` last stored, or None. Raises AccessDenied without the right."""

    def write_copy(self, data: bytes) -> None:
        """Stores this cluster's copy of what only the device knows. Raises AccessDenied, or Rejected."""


Notify = Callable[[Iterable[Ref], bool], None]
"""Queues objects for a reconcile. Its second argument tells whether they are urgent."""

Fence = Callable[[], None]
"""Called before each write. Raises NotLeader unless this replica may write."""
