"""A cluster's copy as bytes: JSON in gzip, with the same fields and bounds as the rows on the device.

Each entry is checked alone, so that a garbled one costs no other. The same copy gives the same JSON.
"""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from akelb.errors import LaterFormat, Rejected
from akelb.model import Adoption, Forwarding, Key
from akelb.model.keeping import Copy, Kept, Ledger, Mark, Owner, Reservation
from akelb.model.records import Awaited
from akelb.model.steering import BLANK
from akelb_drivers.bigip.rest import Json
from akelb_drivers.bigip.store.classes import class_fields, class_from
from akelb_drivers.bigip.store.documents import S, Schema
from akelb_drivers.bigip.store.intents import fields_of, intent_from
from akelb_drivers.bigip.store.records import adoption_fields, adoption_from
from akelb_drivers.bigip.store.schemas import (
    AdoptionFields,
    ClassFields,
    IntentFields,
    Label,
    ObjectName,
    Ports,
    Text,
    Time,
    Token,
    Uid,
    Vips,
)

T = TypeVar("T")

FORMAT = 1
MAX_SIZE = 2**20  # bytes: what Kubernetes allows a ConfigMap
MAX_TEXT = 2**24  # bytes of JSON


class _Versioned(Schema):
    format: Annotated[int, Field(ge=FORMAT)]


class _CopyFields(_Versioned):
    cluster: str
    uid: str
    partition: str
    count: Annotated[int, Field(ge=0, lt=2**53)] = 0
    vips: tuple[Any, ...] = ()
    reserved: tuple[Any, ...] = ()
    evicted: tuple[Any, ...] = ()
    freed: tuple[str, ...] = ()
    lifted: tuple[tuple[str, str], ...] = ()
    leaving: tuple[str, ...] = ()


class _VipFields(Schema):
    key: tuple[Literal["Service", "Ingress"], Label, ObjectName, Label | Literal[""]]
    intent: IntentFields | None = None
    inherited: AdoptionFields | None = None
    group: Label | Literal[""] = ""


class _KeptFields(_VipFields):
    uid: Uid
    left: Time | None = None
    forwarding: Forwarding | None = None
    awaits: Awaited = ""
    filtered: bool = False
    instance: Text = ""
    vip_class: ClassFields | None = None
    ports: Ports = ()
    class_seen: Text = ""


class _ReservationFields(_VipFields):
    id: Uid
    addresses: Annotated[Vips, Field(min_length=1)]


class _MarkFields(Schema):
    cluster: Label
    uid: Uid | Literal[""]
    id: Token


class Copies:
    def encode(self, copy: Copy) -> bytes:
        ledger = copy.ledger
        fields = {
            **copy.stored,
            "format": FORMAT,
            **copy.owner._asdict(),
            "count": ledger.number,
            "vips": [_kept_fields(each) for _, each in sorted(copy.kept.items())],
            "reserved": [
                _vip(each, id=each.id, addresses=each.addresses)
                for _, each in sorted(ledger.reservations.items())
            ],
            "evicted": [
                {**each.stored, "cluster": name, "uid": each.uid, "id": each.id}
                for name, each in sorted(ledger.marks.items())
            ],
            "freed": ledger.freed,
            "lifted": ledger.lifted,
            "leaving": ledger.leaving,
        }
        text = json.dumps(fields, separators=(",", ":"), sort_keys=True).encode()
        data = gzip.compress(text, compresslevel=6, mtime=0)
        if len(data) > MAX_SIZE or len(text) > MAX_TEXT:
            raise Rejected(
                f"the copy is too large: it may take {MAX_SIZE:,} bytes, and {MAX_TEXT:,} uncompressed"
            )
        return data

    def decode(self, data: bytes) -> Copy:
        text = _decompress(data)
        try:
            if (version := _Versioned.model_validate_json(text).format) > FORMAT:
                raise LaterFormat(
                    f"it has format {version}, and this release of akelb reads up to format {FORMAT}"
                )
            fields = _CopyFields.model_validate_json(text)
        except ValidationError as error:
            raise Rejected(_fault("it", error)) from None
        faults: list[str] = []
        kept = {each.key: each for each in _entries(fields.vips, _KeptFields, _kept, faults)}
        reserved = {e.key: e for e in _entries(fields.reserved, _ReservationFields, _reservation, faults)}
        marks = {each.cluster: each for each in _entries(fields.evicted, _MarkFields, _mark, faults)}
        ledger = Ledger(fields.count, reserved, marks, fields.freed, fields.lifted, fields.leaving)
        owner = Owner(fields.cluster, fields.uid, fields.partition)
        return Copy(owner, kept, ledger, fields.unknown, tuple(faults))


def _decompress(data: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)  # with the header of gzip
    try:
        text = stream.decompress(data, MAX_TEXT + 1)
    except zlib.error:
        raise Rejected("it is not valid gzip") from None
    if not stream.eof:
        too_long = len(text) > MAX_TEXT
        raise Rejected(f"it holds more than {MAX_TEXT:,} bytes" if too_long else "it is empty or cut short")
    return text


def _entries(
    items: tuple[Any, ...], schema: type[S], make: Callable[[S], T], faults: list[str]
) -> Iterator[T]:
    for item in items:
        try:
            yield make(schema.model_validate_json(json.dumps(item)))
        except ValidationError as error:
            faults.append(_fault("an entry", error))


def _fault(subject: str, error: ValidationError) -> str:
    place = ".".join(map(str, error.errors()[0]["loc"]))
    return f"{subject} is not valid" + (f" at {place[:80]!r}" if place else "")


def _kept_fields(kept: Kept) -> Json:
    optional: Json = {"awaits": kept.awaits, "filtered": kept.filtered, "instance": kept.instance}
    optional |= {
        "vip_class": kept.vip_class and class_fields(kept.vip_class),
        "ports": [*map(str, kept.ports)],
        "class_seen": kept.class_seen,
    }
    given = {name: value for name, value in optional.items() if value}
    return _vip(kept, uid=kept.uid, left=kept.left, forwarding=kept.forwarding, **given)


def _vip(vip: Kept | Reservation, **own: object) -> Json:
    fields = {
        **own,
        "key": (vip.key.kind, vip.key.namespace, vip.key.name, vip.key.cluster),
        "intent": fields_of(vip.intent) if vip.intent else None,
        "inherited": adoption_fields(vip.inherited) if vip.inherited else None,
        "group": vip.group or None,
    }
    return {**vip.stored, **{name: value for name, value in fields.items() if value is not None}}


def _inherited(fields: _VipFields) -> Adoption | None:
    return adoption_from(fields.inherited).inheritance if fields.inherited else None


def _kept(fields: _KeptFields) -> Kept:
    intent = intent_from(fields.intent) if fields.intent else BLANK
    return Kept(
        Key(*fields.key),
        fields.uid,
        intent,
        fields.left,
        adoption_from(fields.inherited) if fields.inherited else None,
        fields.forwarding,
        fields.unknown,
        fields.awaits,
        fields.filtered,
        fields.instance,
        class_from(fields.vip_class) if fields.vip_class else None,
        fields.group,
        fields.ports,
        fields.class_seen,
    )


def _reservation(fields: _ReservationFields) -> Reservation:
    intent = intent_from(fields.intent) if fields.intent else BLANK
    return Reservation(
        Key(*fields.key),
        fields.id,
        fields.addresses,
        intent,
        _inherited(fields),
        fields.unknown,
        fields.group,
    )


def _mark(fields: _MarkFields) -> Mark:
    return Mark(fields.cluster, fields.uid, fields.id, stored=fields.unknown)
