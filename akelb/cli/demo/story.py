"""The demo's steps. Each acts on a cluster, waits for the controllers, and returns the pool it saw."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import typer

from akelb.cli.demo import device
from akelb.cli.demo.device import Member
from akelb.cli.demo.stage import NODES, Cluster, Stage
from akelb_mocks import manifests

SERVICE = "web"
DRAIN_SECONDS = 3

INTRODUCTION = """\
This demo moves one load balancer address (a VIP) from an old Kubernetes cluster
to a new one. The API servers and akelb are real. The BIG-IP is a mock and the
nodes are only Node objects, so no traffic flows. Ctrl-C stops it at any time.
"""


class Step(NamedTuple):
    title: str
    text: str
    act: Callable[[Stage], list[Member]]


def tell(stage: Stage, steps: Sequence[Step]) -> None:
    for number, step in enumerate(steps, 1):
        typer.secho(f"\n{number}. {step.title}", bold=True)
        text = textwrap.fill(
            step.text, 79, initial_indent="   ", subsequent_indent="   ", break_on_hyphens=False
        )
        typer.echo(f"{text}\n")
        device.show(stage.mock.device, step.act(stage))


def workload(name: str) -> list[manifests.Object]:
    """A shared Service, and the EndpointSlice that a cluster with running pods would give it."""
    endpoints = [(f"10.244.{number}.10", node, True) for number, node in enumerate(NODES, 1)]
    return [
        manifests.service(name, annotations={"mclb": "true", "drain-timeout": f"{DRAIN_SECONDS}s"}),
        manifests.endpoint_slice(name, endpoints=endpoints),
    ]


def _create(stage: Stage) -> list[Member]:
    _deploy(stage, stage.a)
    return _await_pool(stage, enabled=[stage.a])


def _join(stage: Stage) -> list[Member]:
    _deploy(stage, stage.b)
    return _await_pool(stage, enabled=[stage.a, stage.b])


def _drain(stage: Stage) -> list[Member]:
    stage.a.server.delete("Service", "default", SERVICE)
    return _await_pool(stage, enabled=[stage.b], draining=[stage.a])


def _leave(stage: Stage) -> list[Member]:
    _await_deletion(stage, stage.a)
    return _await_pool(stage, enabled=[stage.b])


def _leave_last(stage: Stage) -> list[Member]:
    stage.b.server.delete("Service", "default", SERVICE)
    _await_deletion(stage, stage.b)
    stage.wait_for("the partition to empty", lambda: not device.leftovers(stage.mock.device))
    return device.members(stage.mock.device)


def _deploy(stage: Stage, cluster: Cluster) -> None:
    def ready_address() -> str | None:
        status = (cluster.server.get("Service", "default", SERVICE) or {}).get("status", {})
        if any(condition["status"] == "True" for condition in status.get("conditions", [])):
            return str(status["loadBalancer"]["ingress"][0]["ip"])
        return None

    for obj in workload(SERVICE):
        cluster.server.create(obj)
    vip = stage.wait_for(f"the Service in {cluster.name} to be Ready", ready_address)
    typer.echo(f"   In {cluster.name}, the Service is Ready at {vip}.")


def _await_deletion(stage: Stage, cluster: Cluster) -> None:
    stage.wait_for(
        f"the Service in {cluster.name} to go",
        lambda: cluster.server.get("Service", "default", SERVICE) is None,
    )
    typer.echo(f"   In {cluster.name}, the Service is gone.")


def _await_pool(stage: Stage, enabled: Sequence[Cluster], draining: Sequence[Cluster] = ()) -> list[Member]:
    wanted = {(cluster.name, cluster in enabled): len(NODES) for cluster in (*enabled, *draining)}

    def look() -> list[Member] | None:
        pool = device.members(stage.mock.device)
        return pool if Counter((member.cluster, member.enabled) for member in pool) == wanted else None

    return stage.wait_for(f"only {' and '.join(cluster.name for cluster in enabled)} to be enabled", look)


ARRIVAL = (
    Step(
        "cluster-a creates the VIP",
        f'cluster-a gets a LoadBalancer Service, "{SERVICE}", with the annotation '
        'ake.cyberagent.io/mclb: "true", which lets other clusters share its VIP. '
        "Its controller picks a free address, and makes the cluster's two nodes the members of its pool.",
        _create,
    ),
    Step(
        "cluster-b joins",
        "The same manifest goes to cluster-b. Its controller finds the VIP on the BIG-IP and adds its own "
        "nodes. The two controllers never talk to each other.",
        _join,
    ),
)
DEPARTURE = (
    Step(
        "cluster-a drains",
        "The Service is deleted in cluster-a. A finalizer holds it while its members take no new "
        f"connections, and open ones get time to end ({DRAIN_SECONDS} seconds here).",
        _drain,
    ),
    Step(
        "cluster-a leaves",
        "After the drain, its controller removes its own members. The VIP outlives the cluster that "
        "created it, and clients keep the same address.",
        _leave,
    ),
    Step(
        "cluster-b leaves, and nothing of the VIP remains",
        "The Service is deleted in cluster-b too. The last cluster out removes the virtual server, its "
        "address, pool, nodes and monitors. Only the two clusters' registrations stay.",
        _leave_last,
    ),
)
WHOLE = (*ARRIVAL, *DEPARTURE)
