"""The `ingress_classes` section: where each class's ingress VMs come from."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from akelb.addresses import parse_address
from akelb.model import Ref, family
from akelb.schema import Section, one_or_many, parsed_by
from akelb.spelling import parse_choice, parse_label, quoted


def _service(text: str) -> Ref:
    namespace, slash, name = text.partition("/")
    if not slash:
        raise ValueError(f"{quoted(text)} must be NAMESPACE/NAME")
    return Ref("Service", parse_label(namespace), parse_label(name))


def _family(text: str) -> str:
    return parse_choice(text, ("IPv4", "IPv6"))


class HeatConfig(Section):
    cloud: Annotated[str, Field(min_length=1)]
    vms: Annotated[int, Field(ge=1, le=64)] = 2
    max_vms: Annotated[int, Field(ge=1, le=64)] = 8


class IngressClass(Section):
    addresses: Annotated[
        tuple[Annotated[str, parsed_by(lambda text: str(parse_address(text.strip())))], ...], one_or_many
    ] = ()
    service: Annotated[Ref | None, parsed_by(_service)] = None
    heat: HeatConfig | None = None
    ip_families: Annotated[tuple[Annotated[str, parsed_by(_family)], ...], one_or_many] = ()

    @property
    def families(self) -> tuple[int, ...]:
        """Never taken from VMs that come and go: a VIP would go with them."""
        named = [int(name[-1]) for name in self.ip_families]
        return tuple(dict.fromkeys(named or sorted(map(family, self.addresses)) or [4]))

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.addresses, self.service, self.heat))) != 1:
            raise ValueError("set exactly one of addresses, service and heat")
        return self
