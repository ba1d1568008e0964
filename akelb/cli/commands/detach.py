"""`akelb detach`."""

import contextlib
from collections.abc import Mapping

import typer

from akelb import config as configuration
from akelb.cli.operating import confirmed
from akelb.cli.options import ConfigFile, DryRun, Yes
from akelb.cli.output.text import counted, say
from akelb.config import Config
from akelb.errors import AkelbError, Conflict, Rejected, UsageError
from akelb.model import Object, Ref
from akelb.operations import detaching
from akelb.sources.objects import is_deleting
from akelb_drivers.kube import KubeCluster
from akelb_drivers.kube.lease import Election


def detach(config_file: ConfigFile, dry_run: DryRun = False, yes: Yes = False) -> None:
    config = configuration.load(config_file)
    with contextlib.closing(KubeCluster(config.kubeconfig)) as cluster:
        _require_no_controller(config, cluster)
        ingresses = detaching.list_ingresses(cluster, handled=bool(config.ingress_classes))
        if ingresses is None:
            _warn("this account may not list Ingresses, so any finalizers on them stay")
        objects = detaching.attached(cluster.list("Service"), ingresses or [])
        if not objects:
            typer.echo("No object has akelb's finalizer.")
            return
        _show(config, objects)
        if confirmed(f"Detach {counted(len(objects), 'object')}?", dry_run=dry_run, yes=yes):
            _require_no_controller(config, cluster)  # the user may have taken long to answer
            _release(cluster, objects)


def _require_no_controller(config: Config, cluster: KubeCluster) -> None:
    if owner := Election(config, cluster).leader():
        raise UsageError(
            f"a controller is running, and would put the finalizers back ({owner}): stop `akelb run`, or "
            "scale its Deployment to 0, and try again. A killed controller's Lease runs out in 15 s"
        )


def _show(config: Config, objects: Mapping[Ref, Object]) -> None:
    for ref in objects:
        say(f"- remove finalizer from {ref}", "red")
    for ref in (ref for ref, obj in objects.items() if is_deleting(obj)):
        _warn(
            f"{ref} is being deleted. Without the finalizer it goes at once, with no drain, and leaves its "
            "members on the device: let a controller finish with it first"
        )
    if not config.leader_election.enabled:
        _warn("leader_election is off, so a running controller cannot be seen; it would put them back")


def _release(cluster: KubeCluster, objects: Mapping[Ref, Object]) -> None:
    failed = 0
    for ref, obj in objects.items():
        try:
            detaching.release(cluster, ref, obj)
        except (Conflict, Rejected) as error:
            failed += 1
            _warn(f"{ref} keeps its finalizer: {error}")
    if failed:
        raise AkelbError(f"{failed} of {len(objects)} objects were not detached: run the command again")
    typer.echo(f"Detached {counted(len(objects), 'object')}. Their VIPs stay on the device.")


def _warn(message: str) -> None:
    say(f"Warning: {message}.", "yellow", stderr=True)
