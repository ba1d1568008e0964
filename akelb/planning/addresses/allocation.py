"""Chooses a record's VIPs, and changes them only when every cluster in it asks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from akelb.changes import Wait
from akelb.errors import Invalid
from akelb.model import PREFIX, Balancer, Condition, Reason, Record, Wanted, family, unready
from akelb.planning.addresses import groups
from akelb.planning.snapshot import Snapshot

SHARING = f"to share an address, give both Services the same {PREFIX}address-group"


def of_family(addresses: Iterable[str], version: int) -> str | None:
    return next((address for address in addresses if family(address) == version), None)


def assign(record: Record, wanted: Wanted, snapshot: Snapshot) -> Record:
    """Gives the record a VIP of each family that `wanted` needs. It must have this cluster's entry."""
    for version in wanted.spec.families:
        current = of_family(record.addresses, version)
        asked = of_family(wanted.spec.addresses, version)
        if current is None:
            record = _switch(record, None, _first_address(record, wanted, version, snapshot))
        elif asked and asked != current and not _dissenters(record, asked):
            groups.require_shared(asked, record, snapshot)
            _require_free(asked, record, snapshot, Reason.ADDRESS_IN_USE)
            record = _switch(record, current, asked)
    return record


def disagreement(record: Record, wanted: Wanted) -> Invalid | None:
    """Returns why the VIP is not the one that this cluster asks for, if its peers are the cause."""
    for asked in wanted.spec.addresses:
        if asked not in record.addresses and (others := _dissenters(record, asked)):
            return Invalid(
                Reason.ADDRESS_MISMATCH,
                f"this cluster asks for {asked}, but the shared VIP is "
                f"{of_family(record.addresses, family(asked))}; it changes only when "
                f"{', '.join(others)} asks for the same address",
            )
    return None


def outside_pool(record: Record, wanted: Wanted, snapshot: Snapshot) -> Iterator[Condition]:
    """Warns of a VIP outside the pool that is asked for, since editing `address-pool` changes no VIP."""
    name = wanted.spec.settings.address_pool
    if name != record.settings.address_pool or name not in snapshot.config.address_pools:
        return
    asked = {address for entry in record.staying.values() for address in entry.spec.addresses}
    asked.update([record.adoption.address] if record.adoption else ())
    is_named = PREFIX + "address-pool" in dict(wanted.spec.annotations)
    for address in record.addresses:
        if address in asked or family(address) not in wanted.spec.families:
            continue
        homes = [other for other, pool in snapshot.config.address_pools.items() if pool.contains(address)]
        if name not in homes and (homes or is_named):
            yield unready(
                Reason.OUTSIDE_POOL,
                f"{address} stays the VIP, though it is not in pool {name}; "
                "only the address annotation changes a VIP",
            )


def require_kept(observed: Balancer | None, record: Record, wanted: Wanted, snapshot: Snapshot) -> None:
    """Raises Invalid if a published VIP would change unasked, or somebody else has taken a lost one."""
    for address in record.addresses:
        version = family(address)
        published = of_family(snapshot.published, version) if snapshot.published_here else None
        if published not in (None, *record.all_addresses) and address not in wanted.spec.addresses:
            raise Invalid(
                Reason.ADDRESS_CONFLICT,
                f"this object publishes {published}, but the device has {address} for it; "
                "set the address annotation to the one to keep",
            )
        if observed and address not in observed.claims:
            _require_free(address, record, snapshot, Reason.ADDRESS_CONFLICT)


def wait_for(refusal: Invalid, wanted: Wanted, snapshot: Snapshot) -> Wait:
    """Returns what ends a refusal, if that is the passing of time or the freeing of an address."""
    if refusal.reason == Reason.ALLOCATION_HELD and snapshot.now < snapshot.allocation_held_until:
        return Wait(snapshot.allocation_held_until)
    named = wanted.spec.addresses if refusal.reason == Reason.ADDRESS_IN_USE else ()
    return Wait(addresses=named) | groups.wait_for(refusal, snapshot)


def _dissenters(record: Record, asked: str) -> list[str]:
    return [
        cluster
        for cluster, entry in record.staying.items()
        if family(asked) in entry.spec.families and asked not in entry.spec.addresses
    ]


def _switch(record: Record, old: str | None, new: str) -> Record:
    return replace(
        record,
        addresses=tuple(sorted({*record.addresses, new} - {old or ""}, key=family)),
        retiring=tuple(address for address in (*record.retiring, old) if address and address != new),
    )


def _first_address(record: Record, wanted: Wanted, version: int, snapshot: Snapshot) -> str:
    published, shared = of_family(snapshot.published, version), groups.address(record, version, snapshot)
    asked = of_family(wanted.spec.addresses, version)
    if published and snapshot.published_here and asked in (None, published):
        if published != shared:
            _require_free(published, record, snapshot, Reason.ADDRESS_CONFLICT)
        return published
    if retiring := (asked is None and shared is None and of_family(record.retiring, version)):
        return retiring  # the family came back before its VIP had drained
    address = _new_address(record, wanted, version, snapshot)  # a refusal that outlasts the hold comes first
    if snapshot.now < snapshot.allocation_held_until:
        raise Invalid(
            Reason.ALLOCATION_HELD, "the device has lost VIPs; new ones wait until those are claimed again"
        )
    return address


def _new_address(record: Record, wanted: Wanted, version: int, snapshot: Snapshot) -> str:
    published, shared = of_family(snapshot.published, version), groups.address(record, version, snapshot)
    asked = of_family(wanted.spec.addresses, version)
    if shared and asked in (None, shared):
        return shared
    groups.require_started(record, version, snapshot)
    if asked:
        groups.require_shared(asked, record, snapshot)
        _require_free(asked, record, snapshot, Reason.ADDRESS_IN_USE)
        return asked
    name = _pool_for(record, wanted, version, snapshot)
    if (
        published
        and snapshot.config.address_pools[name].contains(published)
        and _is_free(published, record, snapshot)
    ):
        return published  # a restored backup keeps its VIP where it can
    return _allocate(record, name, version, snapshot)


def _pool_for(record: Record, wanted: Wanted, version: int, snapshot: Snapshot) -> str:
    """Returns the longest-standing cluster's pool or, if that cannot serve this family here, our own."""
    own = wanted.spec.settings.address_pool
    for name in (record.settings.address_pool, own):
        pool = snapshot.config.address_pools.get(name)
        if pool is not None and pool.allows(record.key.namespace) and pool.size(version):
            return name
    raise Invalid(Reason.POOL_EXHAUSTED, f"address pool {own!r} has no IPv{version} range for this namespace")


def _allocate(record: Record, name: str, version: int, snapshot: Snapshot) -> str:
    pool = snapshot.config.address_pools[name]
    size = pool.size(version)
    # Starting at a hash keeps clusters that allocate at once apart. Each miss is an address in use,
    # so the search is as short in a /64 as in a /24.
    start, contested = int(record.owner_id, 16), None
    for step in range(size):
        address = pool.nth(version, (start + step) % size)
        is_set_aside = address in snapshot.config.address_names or address in snapshot.cluster_vips
        if not is_set_aside and _is_free(address, record, snapshot):
            if snapshot.claiming.get(address, record.owner_id) == record.owner_id:
                return address
            contested = contested or address
    if contested:  # the other commit may yet fail
        return contested
    raise Invalid(Reason.POOL_EXHAUSTED, f"all {size} IPv{version} addresses of pool {name!r} are in use")


def _is_free(address: str, record: Record, snapshot: Snapshot) -> bool:
    claim = snapshot.device.address_owners.get(address)
    return claim is None or claim.key_id in (record.key.id, record.owner_id)


def _require_free(address: str, record: Record, snapshot: Snapshot, reason: str) -> None:
    if not _is_free(address, record, snapshot):
        claim = snapshot.device.address_owners[address]
        # Whoever reads this object may not know what other tenants have.
        holder = "another load balancer" if claim.key_id else claim.kind
        message = f"{address} is in use by {holder}"
        if claim.key_id and record.key.kind == "Service" and reason == Reason.ADDRESS_IN_USE:
            message += f"; {SHARING}"
        raise Invalid(reason, message)
