"""A Service's source ranges. kube-proxy enforces them, so whatever it would leave open is refused."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, collapse_addresses

from akelb.addresses import parse_network
from akelb.errors import Invalid
from akelb.model import Object, family
from akelb.spelling import split_list

ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges"
FIELD = "spec.loadBalancerSourceRanges"
MAX_SOURCE_RANGES = 256


def read_source_ranges(obj: Object, families: tuple[int, ...]) -> tuple[str, ...]:
    """Canonical, so that clusters which allow the same clients agree. Empty: open."""
    ranges = _canonical(obj["spec"].get("loadBalancerSourceRanges") or (), "UnsupportedSpec", FIELD)
    annotated = split_list((obj["metadata"].get("annotations") or {}).get(ANNOTATION) or "")
    if annotated and _canonical(annotated, "InvalidAnnotation", ANNOTATION) != ranges:
        raise Invalid(
            "InvalidAnnotation", f"{ANNOTATION}: nothing enforces it; put the same ranges in {FIELD}"
        )
    for ip_family in families:
        if ranges and not any(family(cidr) == ip_family for cidr in ranges):
            anyone = "0.0.0.0/0" if ip_family == 4 else "::/0"
            raise Invalid(
                "UnsupportedSpec",
                f"{FIELD}: with no IPv{ip_family} range, the IPv{ip_family} VIP would be open to all; "
                f"add a range, or {anyone} if that is meant",
            )
    return () if all(cidr.endswith("/0") for cidr in ranges) else ranges


def _canonical(texts: Sequence[str], reason: str, place: str) -> tuple[str, ...]:
    if len(texts) > MAX_SOURCE_RANGES:
        raise Invalid(reason, f"{place}: there are {len(texts)} ranges; the limit is {MAX_SOURCE_RANGES}")
    try:
        networks = [parse_network(text) for text in texts]
    except ValueError as error:
        raise Invalid(reason, f"{place}: {error}") from None
    v4 = collapse_addresses(network for network in networks if isinstance(network, IPv4Network))
    v6 = collapse_addresses(network for network in networks if isinstance(network, IPv6Network))
    return tuple(sorted(map(str, (*v4, *v6))))
