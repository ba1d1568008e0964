"""`akelb plan`."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

import typer
from rich.console import Console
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
    selection_of,
)
from akelb.cli.output.documents import print_json
from akelb.cli.output.text import counted, plain
from akelb.config import Config
from akelb.operations.preview.drivers import DeviceCopy
from akelb.operations.preview.rehearsal import Preview, Rehearsal
from akelb.overview.selecting import require_matches
from akelb_drivers.kube import KubeCluster
from akelb_drivers.kube.lease import Election

CHANGES = 2
_STYLES = {"+": "green", "-": "red", "~": "yellow"}


def plan(
    config_file: ConfigFile,
    output: OutputFormat = Output.TABLE,
    namespace: Namespace = None,
    name: Name = None,
    exclude: Exclude = None,
) -> None:
    selection = selection_of(namespace, name, exclude)
    rehearsal = _read(configuration.load(config_file))
    preview = rehearsal.preview(selection)
    require_matches(selection, rehearsal.names())
    preview = replace(preview, objects=tuple(o for o in preview.objects if o.changes or o.problems))
    if output is Output.JSON:
        print_json(preview.as_json())
    else:
        Console().print(Text("\n").join(_lines(preview)), soft_wrap=True)
    if preview.changed:
        raise typer.Exit(CHANGES)


def _read(config: Config) -> Rehearsal:
    with open_device(config) as device:
        copy = DeviceCopy(device)
    with contextlib.closing(KubeCluster(config.kubeconfig)) as cluster:
        cluster.copy_map = Election(config, cluster).copy_map()
        rehearsal = Rehearsal(config, cluster, copy, heat_drivers(config, cluster.uid()), time.time())
    for stacks in rehearsal.stacks.values():
        stacks.list()  # raises what kept Heat from answering: a plan without its stacks would be wrong
    return rehearsal


def _lines(preview: Preview) -> Iterator[Text]:
    if preview.registers:
        yield plain(f"Cluster {preview.cluster}", "bold")
        yield plain(f"  + {'device':<10}  register this name, and test the device's transactions", "green")
        yield Text()
    for each in preview.objects:
        yield plain(f"{each.kind} {each.namespace}/{each.name}", "bold")
        for change in each.changes:
            yield plain(f"  {change.sign} {change.target:<10}  {change.text}", _STYLES[change.sign])
        for cause in each.problems:
            yield plain(f"  ! {cause.reason}: {cause.message}", "bold red")
        yield Text()
    changes = preview.registers + sum(len(each.changes) for each in preview.objects)
    if preview.probes.is_too_many:
        yield plain(f"Afterwards {preview.probes}. {preview.probes.why}", "yellow")
    elif changes and preview.probes.instances:
        yield plain(f"Afterwards {preview.probes}. {preview.probes.budget}".strip(), "dim")
    troubled = sum(bool(each.problems) for each in preview.objects)
    yield plain(
        f"{counted(changes, 'change') if changes else 'No changes'}."
        + f" {counted(troubled, 'object')} with problems." * bool(troubled)
        + " Nothing was written." * bool(changes)
    )
