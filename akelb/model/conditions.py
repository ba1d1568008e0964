"""What akelb tells its users: a condition, and every reason that one can have."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """The values are stable: scripts and alerts match on them."""

    # The Ready condition
    SERVING = "Serving"
    JOINING = "Joining"
    WAITING_FOR_ENDPOINTS = "WaitingForEndpoints"
    DRAINING = "Draining"
    INVALID_ANNOTATION = "InvalidAnnotation"
    UNSUPPORTED_SPEC = "UnsupportedSpec"
    NO_HOSTS = "NoHosts"
    POOL_EXHAUSTED = "PoolExhausted"
    ADDRESS_IN_USE = "AddressInUse"
    ADDRESS_MISMATCH = "AddressMismatch"
    ADDRESS_CONFLICT = "AddressConflict"
    PORT_IN_USE = "PortInUse"
    VIP_CLASS_UNUSABLE = "VipClassUnusable"
    ALLOCATION_HELD = "AllocationHeld"
    SHARING_CONFLICT = "SharingConflict"
    DUPLICATE_NAME = "DuplicateName"
    NOT_ALLOWED = "NotAllowed"
    SOURCE_RANGES_DIFFER = "SourceRangesDiffer"
    FORWARDING_CONFLICT = "ForwardingConflict"
    TRANSACTIONS_UNPROVEN = "TransactionsUnproven"
    CLUSTER_NAME_TAKEN = "ClusterNameTaken"
    NOT_ADOPTED = "NotAdopted"
    EVICTED = "Evicted"
    UNREADABLE_RECORD = "UnreadableRecord"
    STATUS_CONTESTED = "StatusContested"
    NO_HEALTHY_MEMBER = "NoHealthyMember"
    OFF_SUBNET = "OffSubnet"
    STACK_FAILED = "StackFailed"
    HEAT_UNAVAILABLE = "HeatUnavailable"
    DISABLED_ON_DEVICE = "DisabledOnDevice"
    REPAIR_STOPPED = "RepairStopped"
    CONTENDED = "Contended"
    DEVICE_REJECTED = "DeviceRejected"
    DEVICE_UNAVAILABLE = "DeviceUnavailable"
    KUBERNETES_REJECTED = "KubernetesRejected"
    KUBERNETES_UNAVAILABLE = "KubernetesUnavailable"
    INTERNAL_ERROR = "InternalError"

    # Warnings beside it
    SETTINGS_DIFFER = "SettingsDiffer"
    VIP_CLASS_DIFFERS = "VipClassDiffers"
    ADDRESS_GROUP_DIFFERS = "AddressGroupDiffers"
    MEMBER_TAKEN = "MemberTaken"
    NODE_UNUSABLE = "NodeUnusable"
    EDITED_ON_DEVICE = "EditedOnDevice"
    OUTSIDE_POOL = "OutsidePool"
    NODE_ADDRESS_MISSING = "NodeAddressMissing"
    STILL_OPEN = "StillOpen"
    CLOSED = "Closed"
    CLIENTS_PERSIST = "ClientsPersist"
    PERCENTS_SCALED = "PercentsScaled"
    SHARE_NOT_MET = "ShareNotMet"
    ROUTES_MISSING = "RoutesMissing"
    CUT_OVER = "CutOver"
    SUBNET_UNKNOWN = "SubnetUnknown"
    FORWARDING_CHANGING = "ForwardingChanging"

    # Only as an Event
    RENUMBERED = "Renumbered"
    REPAIRED = "Repaired"
    CLEAN_UP_FAILED = "CleanUpFailed"

    # Only in `akelb status`
    CLUSTER_DOWN = "ClusterDown"
    NO_ENDPOINTS = "NoEndpoints"
    NOT_PROBED = "NotProbed"
    ENDPOINTS_UNKNOWN = "EndpointsUnknown"
    NOT_SYNCED = "NotSynced"
    SYNC_UNKNOWN = "SyncUnknown"
    DRIFT = "Drift"
    MEMBERS_ADDED_BY_HAND = "MembersAddedByHand"
    MIGRATION_UNWATCHED = "MigrationUnwatched"
    NODE_DOWN = "NodeDown"
    SINGLE_ZONE = "SingleZone"
    TOO_MANY_PROBES = "TooManyProbes"
    NO_COPY = "NoCopy"
    ROUTES_UNKNOWN = "RoutesUnknown"
    ADOPTION_UNFINISHED = "AdoptionUnfinished"
    EVICTION_UNFINISHED = "EvictionUnfinished"
    ORPHANED = "Orphaned"
    UNPARKED = "Unparked"
    PARKED_EDITED = "ParkedEdited"
    NOT_REGISTERED = "NotRegistered"
    NO_CONTROLLER = "NoController"
    PENDING = "Pending"
    NOT_CLAIMED = "NotClaimed"
    NOT_FOUND = "NotFound"

    # Only in `akelb migrate`
    PRIVATE = "Private"
    NOT_IN_VIP = "NotInVip"
    NOT_ACTIVE = "NotActive"
    PORT_MISSING = "PortMissing"
    FAMILY_MISSING = "FamilyMissing"
    OTHER_MIGRATION = "OtherMigration"
    DEGRADED = "Degraded"
    OVERRIDDEN = "Overridden"
    WRITE_FAILED = "WriteFailed"
    GONE = "Gone"
    NEW = "New"
    NOT_ARRIVED = "NotArrived"


_ROUTINE = (Reason.JOINING, Reason.DRAINING, Reason.SHARE_NOT_MET, Reason.FORWARDING_CHANGING)
UNKNOWNS = (
    Reason.SUBNET_UNKNOWN,
    Reason.NOT_PROBED,
    Reason.ROUTES_UNKNOWN,
    Reason.ENDPOINTS_UNKNOWN,
    Reason.SYNC_UNKNOWN,
)
"""The reasons which say that akelb could not find something out."""


class Condition(NamedTuple):
    """A reason and its message: a Ready condition, an Event, or why a command cannot go on."""

    ready: bool
    reason: str
    message: str

    @property
    def routine(self) -> bool:
        """Tells whether it is part of normal life, so that nobody has to act on it."""
        return self.ready or self.reason in _ROUTINE

    def as_json(self) -> dict[str, str]:
        return {"reason": self.reason, "message": self.message}


def unready(reason: str, message: str) -> Condition:
    return Condition(False, reason, message)
