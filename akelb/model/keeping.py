"""What a cluster keeps of the device's state, to put back after the device is wiped or restored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from akelb.model.adoption import Adoption, Stage
from akelb.model.classes import VipClass
from akelb.model.keys import Key
from akelb.model.listeners import Forwarding, Port
from akelb.model.records import Awaited
from akelb.model.steering import BLANK, RETURN_WITHIN, Intent

RESTORED = "restored"
"""The row of a record or a registration which says that a controller has put it back from its copy."""
REBUILT = "rebuilt"
"""The row of a record which says when a controller made it again, after the device had lost it."""
GRANT = "upgrade the chart, or let the controller get, create and patch the ConfigMap of its copy"
UPGRADE = "upgrade akelb, or delete the ConfigMap of the copy"


@dataclass(frozen=True, slots=True)
class Kept:
    """The latest intent that this cluster has seen in one VIP, and what that VIP inherited."""

    key: Key
    uid: str  # of the object that was in the VIP
    intent: Intent
    left: int | None = None  # when that object left it
    inherited: Adoption | None = None
    forwarding: Forwarding | None = None  # only of an Ingress, whose status cannot tell
    stored: Mapping[str, Any] = field(default_factory=dict, compare=False)  # keeps unknown fields
    awaits: Awaited = ""  # as in its entry
    filtered: bool = False  # as in the record
    instance: str = ""  # of an adopted VIP, whose address bears no tag of akelb's
    vip_class: VipClass | None = None  # as in the record
    group: str = ""  # likewise
    ports: tuple[Port, ...] = ()  # those that it has in that group
    class_seen: str = ""  # as in its entry

    @property
    def is_undone(self) -> bool:
        return self.inherited is not None and self.inherited.stage is Stage.UNDONE

    def applies(self, uid: str, now: float) -> bool:
        """Tells whether it is about this object's VIP, and not about a former one of the same name."""
        return uid == self.uid if self.left is None else now - self.left <= RETURN_WITHIN

    def lasts(self, uids: Collection[str], now: float) -> bool:
        """Tells whether it can still apply, in a cluster whose objects have these UIDs."""
        return self.applies(self.uid if self.uid in uids else "", now)


@dataclass(frozen=True, slots=True)
class Reservation:
    """A record that no cluster is in."""

    key: Key
    id: str  # tells it from an earlier or later record of that key, and survives being put back
    addresses: tuple[str, ...]
    intent: Intent = BLANK
    inherited: Adoption | None = None
    stored: Mapping[str, Any] = field(default_factory=dict, compare=False)  # keeps unknown fields
    group: str = ""


@dataclass(frozen=True, slots=True)
class Mark:
    """The mark that an eviction leaves on a cluster's registration."""

    cluster: str
    uid: str  # empty: the name was not registered
    id: str  # tells it from an earlier or later eviction of that name, and survives being put back
    restored: bool = field(default=False, compare=False)  # a controller put it there, and not a person
    stored: Mapping[str, Any] = field(default_factory=dict, compare=False)  # keeps unknown fields


@dataclass(frozen=True, slots=True)
class Ledger:
    """The partition's reservations and evictions, as they were when this cluster's count became `number`."""

    number: int = 0
    reservations: Mapping[Key, Reservation] = field(default_factory=dict)
    marks: Mapping[str, Mark] = field(default_factory=dict)  # by cluster
    freed: tuple[str, ...] = ()  # the ids of reservations that have gone, oldest first
    lifted: tuple[tuple[str, str], ...] = ()  # likewise the cluster and id of marks
    leaving: tuple[str, ...] = ()  # marked, and still in a VIP: so an eviction's end raises the count


class Owner(NamedTuple):
    """Whose copy it is."""

    cluster: str
    uid: str
    partition: str


@dataclass(frozen=True, slots=True)
class Copy:
    owner: Owner
    kept: Mapping[Key, Kept] = field(default_factory=dict)
    ledger: Ledger = field(default_factory=Ledger)
    stored: Mapping[str, Any] = field(default_factory=dict, compare=False)  # keeps unknown fields
    faults: tuple[str, ...] = ()  # why entries were left out when it was read


class Count(NamedTuple):
    """A number that a controller stores on the device. If it falls, the device has gone back in time."""

    number: int
    token: str


class Roll(NamedTuple):
    """What a listing of the device tells of the clusters."""

    counts: Mapping[str, tuple[Count, ...]] = MappingProxyType({})  # more than one only after a late request
    barred: frozenset[str] = frozenset()  # those that are registered, but have no admission token
