"""`akelb status`."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Annotated

import typer
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from akelb import config as configuration
from akelb.cli.options import (
    ConfigFile,
    Exclude,
    Name,
    Namespace,
    Output,
    OutputFormat,
    heat_drivers,
    open_device,
    parsing,
    selection_of,
)
from akelb.cli.output.address import render_address
from akelb.cli.output.documents import print_json
from akelb.cli.output.nodes import render_nodes
from akelb.cli.output.overview import render_details, summary
from akelb.cli.output.screen import render_screen
from akelb.cli.output.text import plain, say
from akelb.config import Config
from akelb.config.durations import HOUR, parse_duration
from akelb.errors import AccessDenied, AkelbError, Unavailable, UsageError
from akelb.model.commands.selection import Selection, named
from akelb.operations.detaching import list_ingresses
from akelb.operations.preview.drivers import DeviceCopy
from akelb.operations.preview.problems import foreseen, unclaimed
from akelb.operations.preview.rehearsal import Rehearsal
from akelb.overview import Local, Overview, build, durability
from akelb.overview.addresses import narrowed, read_address, selection_at
from akelb.overview.building import balancers_in_order
from akelb.overview.copies import copy_warnings
from akelb.overview.problems import problems_of_orphans
from akelb.overview.selecting import require_matches
from akelb.overview.waiting import unattended, waiting, without_pods
from akelb.protocols import Device
from akelb.sources.objects import ref_of
from akelb_drivers.kube import KubeCluster
from akelb_drivers.kube.lease import Election
from akelb_drivers.kube.watch import Tuning

KUBERNETES_TIMEOUT = 3  # short, because status is most needed while a cluster is down

Reading = Overview | Unavailable
Draw = Callable[[Overview], RenderableType]


def status(
    config_file: ConfigFile,
    address: Annotated[
        str | None,
        typer.Argument(
            metavar="ADDRESS", help="Say whose VIP this is, who serves it, and what changed last."
        ),
    ] = None,
    output: OutputFormat = Output.TABLE,
    namespace: Namespace = None,
    name: Name = None,
    exclude: Exclude = None,
    wide: Annotated[bool, typer.Option("--wide", help="Show each VIP's clusters, zones and routes.")] = False,
    members: Annotated[bool, typer.Option("--members", help="Like --wide, and list the members.")] = False,
    nodes: Annotated[
        bool, typer.Option("--nodes", help="Show each node's health over all its VIPs.")
    ] = False,
    problems: Annotated[
        bool, typer.Option("--problems", help="Show only problems, warnings, and why an object has no VIP.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 on any problem, or anything unknown.")
    ] = False,
    watch: Annotated[
        bool,
        typer.Option(
            "--watch", "-w", help="Redraw until interrupted. In a pipe, print again at each change."
        ),
    ] = False,
    interval: Annotated[
        str,
        typer.Option(
            metavar="DURATION",
            help="The pause between the reads of --watch, from 100ms to 1h. Each reads the whole partition.",
        ),
    ] = "2s",
) -> None:
    with parsing("--interval"):
        pause = parse_duration(interval, 0.1, HOUR)
    if strict and watch:
        raise UsageError("--strict judges one reading, so it does not go with --watch")
    if nodes and (wide or members or problems):
        raise UsageError(
            "--nodes is a view of its own, so it does not go with --wide, --members or --problems"
        )
    if address is not None:
        address = read_address(address)
        if namespace or name or exclude:
            raise UsageError("an address selects one VIP, so it does not go with -n, --name or --exclude")
    selection, config = selection_of(namespace, name, exclude), configuration.load(config_file)
    console = Console()
    draw: Draw = render_screen
    if wide or members or problems:
        draw = partial(render_details, members=members, vips=not problems)
    elif nodes:
        draw = render_nodes
    elif address:
        draw = partial(render_address, address=address)
    with open_device(config) as device:
        read = partial(read_overview, config, device, selection, address=address, thorough=problems)
        if not watch:
            _print(console, overview := read(must_match=not problems), output, draw, indent=2)
            raise typer.Exit(int(strict and bool(overview.problems or overview.unknown)))
        with contextlib.suppress(KeyboardInterrupt):
            if output is Output.TABLE and console.is_terminal and not console.is_dumb_terminal:
                _redraw(console, readings(read, pause), draw)
            else:
                _print_changes(console, readings(read, pause), output, draw)


def read_overview(
    config: Config,
    device: Device,
    selection: Selection,
    *,
    address: str | None = None,
    thorough: bool = False,
    must_match: bool = False,
) -> Overview:
    """Reads both sides. `thorough` previews every object, and not only the Ingresses.

    With `must_match`, it raises UsageError for a selection that names something which neither side has.
    An `address` replaces the selection, and raises UsageError if no VIP has it.
    """
    copy = DeviceCopy(device) if thorough or config.ingress_classes else None
    found, registrations = (copy or device).reader.observe_all(), (copy or device).registry.read()
    runs, routes = (copy or device).runs.read(fresh=False), (copy or device).routes.read()
    balancers = balancers_in_order(found.values())
    if address:
        selection = selection_at(address, balancers, unreadable=len(found) - len(balancers))
    adopted = [b.record.adoption.address for b in balancers if b.record.adoption]
    foreign = device.foreign.read(adopted) if adopted else []
    try:
        tuning = Tuning(request_timeout=KUBERNETES_TIMEOUT)
        with contextlib.closing(KubeCluster(config.kubeconfig, tuning)) as cluster:
            election = Election(config, cluster)
            cluster.copy_map, running = election.copy_map(), _is_running(config, election)
            if copy is None:
                local = _look(config, cluster, selection, running)
            else:
                local = _rehearse(config, cluster, copy, selection, thorough, running)
            warnings = copy_warnings(config.cluster, cluster, device.copies, balancers, running=running)
            selected = (each for each in balancers if selection.covers_record(each.record))
            pods = list(without_pods(config.cluster, cluster, selected))
            local = replace(local, warnings=list(warnings))
            has_stopped = running is False and election.has_had_leader()
    except AkelbError as error:
        local, pods, has_stopped = Local(config.cluster, error=str(error)), [], False
    if must_match and local.error is None and len(balancers) == len(found):  # else it may be an unread one
        objects = [(each["metadata"]["namespace"], [each["metadata"]["name"]]) for each in local.services]
        objects += [(each.namespace, [each.name]) for each in local.foreseen if each.namespace and each.name]
        require_matches(selection, [*objects, *(named(each.record) for each in balancers)])
    overview = build(
        found.values(), registrations, local, selection, runs.items, routes, foreign, config.bigip.max_probes
    )
    orphans = problems_of_orphans(device.reader.orphans())  # whose they were is not known, so all are shown
    stopped = unattended(config.cluster, overview) if has_stopped else ()
    overview = overview.with_findings([*durability.problems(device), *orphans, *pods, *stopped])
    return narrowed(overview, address) if address else overview


def _look(config: Config, cluster: KubeCluster, selection: Selection, running: bool | None) -> Local:
    uid, services = cluster.uid(), cluster.list("Service")
    objects = {ref_of("Service", obj): obj for obj in services}
    problems = list(waiting(config, objects, selection, running=running))
    return Local(config.cluster, uid, services, foreseen=problems)


def _rehearse(
    config: Config,
    cluster: KubeCluster,
    device: DeviceCopy,
    selection: Selection,
    thorough: bool,
    running: bool | None,
) -> Local:
    uid = cluster.uid()
    rehearsal = Rehearsal(config, cluster, device, heat_drivers(config, uid), time.time())
    found = foreseen(rehearsal, selection, running=running)
    problems = [problem for problem in found if thorough or problem.kind == "Ingress"]
    explained = {(each.kind, each.namespace, each.name) for each in problems}
    others = {ref: obj for ref, obj in rehearsal.cluster.listed.items() if ref not in explained}
    problems += waiting(config, others, selection, running=running)
    if thorough:
        unwatched = selection.names and not config.ingress_classes
        ingresses = list_ingresses(cluster, handled=False) if unwatched else None
        problems += unclaimed(rehearsal, selection, config.cluster, ingresses or ())
    services = [obj for ref, obj in rehearsal.cluster.listed.items() if ref.kind == "Service"]
    return Local(config.cluster, uid, services, foreseen=problems)


def _is_running(config: Config, election: Election) -> bool | None:
    """Tells whether a controller runs. None where there is no Lease to tell, or no right to read it."""
    with contextlib.suppress(AccessDenied):
        if config.leader_election.enabled:
            return election.leader() is not None
    return None


def readings(read: Callable[[], Overview], pause: float) -> Iterator[Reading]:
    """Yields overviews, or why there is none. A refused login ends it: retries would lock the account."""
    while True:
        try:
            yield read()
        except AccessDenied:
            raise
        except Unavailable as error:
            yield error
        time.sleep(pause)


def _print(console: Console, overview: Overview, output: Output, draw: Draw, indent: int | None) -> None:
    if output is Output.JSON:
        print_json(asdict(overview), indent)
    elif isinstance(body := draw(overview), Text):  # lines, which run over and are never wrapped
        console.print(*[body] * bool(body), summary(overview), sep="\n", soft_wrap=True)
    else:
        console.print(Group(body, summary(overview)))


def _print_changes(console: Console, stream: Iterator[Reading], output: Output, draw: Draw) -> None:
    last: Overview | str | None = None
    for reading in stream:
        current = reading if isinstance(reading, Overview) else str(reading)
        if current == last:
            continue
        last = current
        if isinstance(current, str):
            say(f"akelb: {current}", stderr=True)
            continue
        if output is Output.TABLE:
            console.print(plain(f"--- {time.strftime('%X')}"))
        _print(console, current, output, draw, indent=None)


def _redraw(console: Console, stream: Iterator[Reading], draw: Draw) -> None:
    """Redraws the screen for each reading. The summary comes first, since a long list is cut off below."""
    body = Group()
    with Live(console=console, auto_refresh=False) as live:
        for reading in stream:
            if isinstance(reading, Overview):
                head = plain(f"{time.strftime('%X')}  ", "dim") + summary(reading)
                body = Group(Text(), draw(reading))
            else:
                head = plain(f"{time.strftime('%X')}  Out of date: {reading}", "bold red")
            live.update(Group(head, body), refresh=True)
