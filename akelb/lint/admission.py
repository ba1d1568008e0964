"""Stands in for the API server: checks the types of the fields that akelb reads, and fills in defaults."""

import json
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from akelb.config.spelling import quoted
from akelb.lint.manifests import mapping_at
from akelb.lint.problems import Fault
from akelb.model import Kind, Object

_UNALLOCATED = 100_000  # stands for node ports that are not chosen yet, and can equal no real port
_PORT = range(65536)
# A mapping, a list of one shape, a type, a range of numbers, or a tuple of choices.
_SPECS: Mapping[str, object] = {
    "Service": {
        "type": ("ClusterIP", "NodePort", "LoadBalancer", "ExternalName"),
        "loadBalancerClass": str,
        "loadBalancerIP": str,
        "loadBalancerSourceRanges": [str],
        "allocateLoadBalancerNodePorts": bool,
        "externalTrafficPolicy": ("Cluster", "Local"),
        "healthCheckNodePort": _PORT,
        "ipFamilies": [("IPv4", "IPv6")],
        "ipFamilyPolicy": ("SingleStack", "PreferDualStack", "RequireDualStack"),
        "ports": [{"name": str, "port": _PORT[1:], "nodePort": _PORT, "protocol": ("TCP", "UDP", "SCTP")}],
        "sessionAffinity": ("None", "ClientIP"),
        "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": range(1, 86401)}},
    },
    "Ingress": {"ingressClassName": str, "tls": [{}]},
}
_UNREAD = ("internalTrafficPolicy", "appProtocol")  # real fields that look like those


def typed_annotations(annotations: Mapping[str, object], faults: list[Fault]) -> dict[str, str]:
    """Returns the annotations as text, as they would be once quoted, and notes those that are not."""
    texts = {}
    for key, value in annotations.items():
        if isinstance(value, str | None):
            texts[key] = value or ""
        elif isinstance(value, bool | int | float):
            texts[key] = json.dumps(value)
            what = "a boolean" if isinstance(value, bool) else "a number"
            message = (
                f'YAML reads the value as {what}, which Kubernetes refuses; write "{texts[key]}" in quotes'
            )
            faults.append(Fault(key, f"{key}: {message}"))
        else:
            faults.append(Fault(key, f"{key}: Kubernetes takes only text here; write one value in quotes"))
    return texts


def admitted(kind: Kind, manifest: Object, namespace: str, family: int, faults: list[Fault]) -> Object:
    """Returns the object as the controller would get it. What Kubernetes refuses is noted and left out.

    `family` is the IP family that the cluster gives a Service which names none.
    """
    shape = {"metadata": {"name": str, "namespace": str, "annotations": {}}, "spec": _SPECS[kind]}
    obj: Object = _fitted(manifest, shape, "", faults)
    metadata = obj.get("metadata", {})
    obj["metadata"] = {
        "name": metadata.get("name") or "unnamed",
        "namespace": metadata.get("namespace") or namespace,
        "uid": "",
        "labels": mapping_at(manifest, "metadata", "labels"),
        "annotations": typed_annotations(mapping_at(manifest, "metadata", "annotations"), faults),
    }
    spec = obj.setdefault("spec", {})
    if kind == "Service":
        _fill_in(spec, family)
    return obj


def _fill_in(spec: Object, family: int) -> None:
    spec.setdefault("type", "ClusterIP")
    families = spec.get("ipFamilies") or [f"IPv{family}"]
    if spec.get("ipFamilyPolicy", "SingleStack") != "SingleStack":
        families = [*families, "IPv4", "IPv6"]
    spec["ipFamilies"] = list(dict.fromkeys(families))
    if spec.get("externalTrafficPolicy") == "Local":
        spec["healthCheckNodePort"] = spec.get("healthCheckNodePort") or _UNALLOCATED
    for number, port in enumerate(spec.get("ports", ()), _UNALLOCATED + 1):
        port.setdefault("port", number)  # its own was refused
        if spec.get("allocateLoadBalancerNodePorts", True):
            port["nodePort"] = port.get("nodePort") or number


def _fitted(value: Any, shape: Any, place: str, faults: list[Fault]) -> Any:
    """Returns the parts of a value that the shape names and that fit it. None: the value does not fit."""
    if cause := next(_misfits(value, shape), None):
        faults.append(Fault(place, f"{place}: Kubernetes refuses this, since {cause}"))
        return None
    if isinstance(shape, list):
        items = (_fitted(each, shape[0], place, faults) for each in value)
        return [each for each in items if each is not None]
    if isinstance(shape, dict):
        faults += _misspelt(value, shape, place)
        given = (key for key in shape if value.get(key) not in (None, ""))
        fields = {key: _fitted(value[key], shape[key], f"{place}.{key}".lstrip("."), faults) for key in given}
        return {key: each for key, each in fields.items() if each is not None}
    return value


def _misfits(value: Any, shape: Any) -> Iterator[str]:
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            yield "it must be a mapping of keys to values"
        elif "port" in shape and value.get("port") in (None, ""):
            yield "an item has no port"
    elif isinstance(shape, list):
        if not isinstance(value, list):
            yield "it must be a list"
    elif isinstance(shape, range):
        if type(value) is not int or value not in shape:
            yield f"it must be a number from {shape[0]} to {shape[-1]}, without quotes"
    elif not isinstance(value, bool if shape is bool else str):
        yield "it must be true or false, without quotes" if shape is bool else "it must be text"
    elif isinstance(shape, tuple) and value not in shape:
        yield f"{quoted(str(value))} is not one of {', '.join(shape)}"


def _misspelt(value: Mapping[str, object], shape: Mapping[str, object], place: str) -> Iterator[Fault]:
    """A lenient client drops such a field, and a VIP without its source ranges is open to all."""
    fields, above = {each.lower(): each for each in shape}, f"{place}." * bool(place)
    for key in (each for each in value if each not in (*shape, *_UNREAD)):
        for nearest in get_close_matches(key.lower(), fields, n=1, cutoff=0.8):
            meant = above + fields[nearest]
            yield Fault(above + key, f"{above}{key}: there is no such field; write {meant}", meant)
