"""This cluster as its watches deliver it. It caches, and names the objects that a change concerns."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from akelb.config import Config
from akelb.controller.objects import has_finalizer, published, ref_of, shown_report, uid, version
from akelb.model import Key, Kind, Object, Ref, Terms, Wanted
from akelb.wanted import endpoints, service
from akelb.wanted.endpoints import Endpoints
from akelb.wanted.nodes import Node, read_node

Notify = Callable[[Iterable[Ref], bool], None]
"""Takes the objects, and whether they are urgent."""

SERVICE_LABEL = "kubernetes.io/service-name"


class ClusterView:
    def __init__(self, config: Config, notify: Notify = lambda refs, urgent: None) -> None:
        self.kinds: tuple[Kind, ...] = ("Node", "EndpointSlice", "Service")
        self._config = config
        self._notify = notify
        self._lock = threading.RLock()
        self._listed: set[Kind] = set()
        self._objects: dict[Ref, Object] = {}
        self._concerned: dict[Ref, None] = {}  # those that akelb has, or had, to do with
        self._ahead: set[Ref] = set()  # cached from a reply, which the watch has not caught up with
        self._ended: dict[Ref, str] = {}  # the UIDs of those deleted since the last listing
        self._publishers: dict[str, Ref] = {}
        self._nodes: dict[str, Node] = {}
        self._slices: dict[Ref, dict[str, Endpoints]] = {}  # by Service, then by slice
        self._slice_owners: dict[Ref, Ref] = {}

    @property
    def whole(self) -> bool:
        """Nothing is planned before every first listing is in."""
        return self._listed.issuperset(self.kinds)

    def get(self, ref: Ref) -> Object | None:
        return self._objects.get(ref)

    def refs(self) -> list[Ref]:
        with self._lock:
            return list(self._concerned)

    def is_published(self, address: str) -> bool:
        return address in self._publishers

    def why_unclaimed(self, ref: Ref, obj: Object) -> str | None:
        """None for an object that asks for a VIP, even if it gets that wrong."""
        return None if service.has_mistyped_claim(obj) else service.why_unclaimed(obj, self._config)

    def key(self, ref: Ref, obj: Object) -> Key:
        """Raises Invalid."""
        return service.service_key(obj, self._config)

    def wanted(self, ref: Ref, obj: Object, last_good: Terms | None = None) -> Wanted:
        """Raises Invalid."""
        with self._lock:
            nodes, ready = tuple(self._nodes.values()), self._endpoints(ref)
        return service.wanted_service(obj, self._config, nodes, ready, last_good)

    def learn(self, ref: Ref, obj: Object) -> None:
        """Takes in the API server's reply to a request, which may be ahead of the watch."""
        with self._lock:
            if not self._has_seen(ref, obj):
                self._store(ref, obj)
                self._ahead.add(ref)

    def learn_gone(self, ref: Ref, obj: Object) -> None:
        """A reply says that `obj` is no more. The watch may have brought a successor already."""
        with self._lock:
            if (cached := self._objects.get(ref)) and uid(cached) == uid(obj):
                self._store(ref, None)
                self._ended[ref] = uid(obj)
                self._ahead.add(ref)

    # The Sink of the watches.

    def replace(self, kind: Kind, objects: list[Object]) -> None:
        listed = {ref_of(kind, obj): obj for obj in objects}
        with self._lock:
            changed = [
                each for ref in self._known(kind) if ref not in listed for each in self._set(ref, None)
            ]
            for ref, obj in listed.items():
                # A listing that began before our last write is behind it, but only one can be.
                if not (ref in self._ahead and self._has_seen(ref, obj)):
                    changed += self._set(ref, obj)
            self._ahead = {ref for ref in self._ahead if ref.kind != kind}
            self._ended = {ref: each for ref, each in self._ended.items() if ref.kind != kind}
            self._listed.add(kind)
            changed = self.refs() if kind == "Node" and changed else changed
        self._notify(changed, False)

    def update(self, kind: Kind, obj: Object) -> None:
        ref = ref_of(kind, obj)
        with self._lock:
            if ref in self._ahead and self._has_seen(ref, obj) and obj != self._objects.get(ref):
                return
            self._ahead.discard(ref)
            self._deliver(ref, obj)

    def remove(self, kind: Kind, obj: Object) -> None:
        ref = ref_of(kind, obj)
        with self._lock:
            cached = self._objects.get(ref)
            if cached is not None and ref in self._ahead and uid(cached) != uid(obj):
                return
            if cached is not None:
                self._ended[ref] = uid(obj)
            self._deliver(ref, None)
            self._ahead.discard(ref)

    def _deliver(self, ref: Ref, obj: Object | None) -> None:
        if changed := self._set(ref, obj):
            self._notify(self.refs() if ref.kind == "Node" else changed, ref.kind != "Node")

    def _known(self, kind: Kind) -> list[Ref]:
        if kind == "Node":
            return [Ref(kind, "", name) for name in self._nodes]
        return (
            list(self._slice_owners)
            if kind == "EndpointSlice"
            else [r for r in self._objects if r.kind == kind]
        )

    def _set(self, ref: Ref, obj: Object | None) -> list[Ref]:
        """Returns what that changed: the objects concerned, or the node itself."""
        if ref.kind == "Node":
            old, new = self._nodes.get(ref.name), obj and read_node(obj, self._config)
            if new:
                self._nodes[ref.name] = new
            else:
                self._nodes.pop(ref.name, None)
            return [ref] if old != (new or None) else []
        if ref.kind == "EndpointSlice":
            return self._set_slice(ref, obj)
        if obj == self._objects.get(ref):
            return []
        was_concerned = ref in self._concerned
        self._store(ref, obj)
        return [ref] if was_concerned or ref in self._concerned else []

    def _set_slice(self, ref: Ref, obj: Object | None) -> list[Ref]:
        name = (obj["metadata"].get("labels") or {}).get(SERVICE_LABEL) if obj else None
        old, new = self._slice_owners.pop(ref, None), Ref("Service", ref.namespace, name) if name else None
        before = {owner: self._endpoints(owner) for owner in (old, new) if owner in self._concerned and owner}
        if old is not None:
            del self._slices[old][ref.name]
            if not self._slices[old]:
                del self._slices[old]
        if obj is not None and new is not None:
            self._slice_owners[ref] = new
            self._slices.setdefault(new, {})[ref.name] = endpoints.read_slice(obj)
        return [owner for owner, was in before.items() if self._endpoints(owner) != was]

    def _endpoints(self, ref: Ref) -> Endpoints:
        return endpoints.merge(self._slices.get(ref, {}).values())

    def _store(self, ref: Ref, obj: Object | None) -> None:
        for address in published(self._objects.get(ref)):
            if self._publishers.get(address) == ref:
                del self._publishers[address]
        if obj is None:
            self._objects.pop(ref, None)
            self._ahead.discard(ref)
        else:
            self._objects[ref] = obj
        if obj and obj.get("publishedHere"):
            self._publishers |= dict.fromkeys(published(obj), ref)
        if obj and (has_finalizer(obj) or shown_report(obj) or self.why_unclaimed(ref, obj) is None):
            self._concerned[ref] = None
        else:
            self._concerned.pop(ref, None)

    def _has_seen(self, ref: Ref, obj: Object) -> bool:
        if self._ended.get(ref) == uid(obj):
            return True
        cached = self._objects.get(ref)
        return cached is not None and version(cached) >= version(obj)
