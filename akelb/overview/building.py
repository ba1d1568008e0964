"""Puts the device's side and this cluster's side together."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from akelb.model import Balancer, Object, Reason, Registration, Unreadable
from akelb.model.adoption import ForeignVip
from akelb.model.commands.runs import Run
from akelb.model.commands.selection import EVERYTHING, Selection, matches
from akelb.model.groups import sharers
from akelb.model.probes import count_probes
from akelb.model.routes import Tables
from akelb.overview.nodes import nodes_of, warnings_of_nodes
from akelb.overview.problems import adoption_findings, problems_of, problems_of_evictions, warnings_of
from akelb.overview.routes import findings, views_of
from akelb.overview.runs import describe_run, problems_of_runs, warnings_of_lost_runs
from akelb.overview.values import FORMAT, Overview, Problem, Registered
from akelb.overview.vips import describe
from akelb.planning.commands.plans import current_waves
from akelb.sources import objects

UNFORESEEABLE = (
    Reason.DEVICE_REJECTED,
    Reason.DEVICE_UNAVAILABLE,
    Reason.KUBERNETES_REJECTED,
    Reason.KUBERNETES_UNAVAILABLE,
    Reason.INTERNAL_ERROR,
    Reason.REPAIR_STOPPED,
)
OF_EVERY_CLUSTER = (Reason.DISABLED_ON_DEVICE, Reason.EDITED_ON_DEVICE)
JUDGED_AFRESH = (Reason.NO_HEALTHY_MEMBER, Reason.SUBNET_UNKNOWN)  # from the device's side


@dataclass(frozen=True)
class Local:
    """What this cluster's API server said, or why it did not."""

    cluster: str
    uid: str = ""
    services: Sequence[Object] = ()
    error: str | None = None
    foreseen: Sequence[Problem] = ()  # what the planner says of the selected objects
    warnings: Sequence[Problem] = ()


def balancers_in_order(found: Iterable[Balancer | Unreadable]) -> list[Balancer]:
    balancers = (each for each in found if isinstance(each, Balancer))
    return sorted(balancers, key=lambda b: (b.record.key.namespace, b.record.key.name, b.record.key))


def build(
    found: Iterable[Balancer | Unreadable],
    registrations: Mapping[str, Registration],
    local: Local | None = None,
    selection: Selection = EVERYTHING,
    runs: Iterable[Run] = (),
    routes: Mapping[str, Tables] | None = None,
    foreign: Iterable[ForeignVip] = (),
    max_probes: int | None = None,
) -> Overview:
    """Builds the overview. Without `local`, it shows only what the device knows."""
    found, runs = list(found), list(runs)
    everything = balancers_in_order(found)
    balancers = [each for each in everything if selection.covers_record(each.record)]
    waves = current_waves(runs, everything).values()
    migrations = tuple(
        describe_run(run, everything, is_latest=run is runs[-1] and run in waves)
        for run in runs
        if _covers_run(selection, run, balancers)
    )
    by_address = {each.address: each for each in foreign}
    old = {b.record.key: by_address.get(b.record.adoption.address) for b in balancers if b.record.adoption}
    tables = {b.record.key: (routes or {}).get(b.record.key.id, {}) for b in balancers}
    compared = [(b, tables[b.record.key], views_of(b.record, tables[b.record.key])) for b in balancers]
    sharing = sharers(everything)
    vips = tuple(
        describe(b, own, views, old.get(b.record.key), sharing[b.record.key]) for b, own, views in compared
    )
    differences = [finding for b, own, views in compared for finding in findings(b.record, own, views)]
    differences += [f for b in balancers for f in adoption_findings(b, old.get(b.record.key))]
    problems = [p for balancer, vip in zip(balancers, vips, strict=True) for p in problems_of(balancer, vip)]
    problems += [finding for finding, is_problem in differences if is_problem]
    if (probes := count_probes(everything, max_probes)).is_too_many:
        differences.append((Problem(Reason.TOO_MANY_PROBES, f"{probes}. {probes.why}"), False))
    if local:
        problems += _not_ready(local, selection, balancers, problems)
    problems.sort(key=lambda problem: (problem.namespace or "", problem.name or "", problem.kind or ""))
    # An unreadable record may belong to any object, so it is shown whatever the selection.
    unreadable = sorted(each for each in found if isinstance(each, Unreadable))
    return Overview(
        format=FORMAT,
        cluster=local.cluster if local else None,
        clusters=tuple(Registered(name, each.evicted) for name, each in sorted(registrations.items())),
        vips=vips,
        problems=(
            *(_standing(local, registrations.get(local.cluster)) if local else ()),
            *(Problem(Reason.UNREADABLE_RECORD, f"{each.name}: {each.why}") for each in unreadable),
            *problems_of_runs(migrations),
            *problems_of_evictions(balancers, registrations),
            *problems,
        ),
        warnings=(
            *(local.warnings if local else ()),
            *warnings_of_lost_runs(runs, balancers),
            *warnings_of_nodes(balancers),
            *(warning for balancer in balancers for warning in warnings_of(balancer)),
            *(finding for finding, is_problem in differences if not is_problem),
        ),
        runs=migrations,
        probes=probes,
        nodes=nodes_of(vips),
    )


def _covers_run(selection: Selection, run: Run, selected: Iterable[Balancer]) -> bool:
    """Tells whether a run has a selected VIP. One that has ended keeps none, and goes by its options."""
    if run.health and selection != EVERYTHING:
        return any(each.record.key.id in run.health for each in selected)
    pairs = ((selection.namespaces, run.selection.namespaces), (selection.names, run.selection.names))
    return all(not (a and b) or matches(a, b) or matches(b, a) for a, b in pairs)


def _standing(local: Local, registration: Registration | None) -> Iterator[Problem]:
    name = local.cluster
    if local.error is not None:
        yield Problem(Reason.KUBERNETES_UNAVAILABLE, f"only the device's side is shown: {local.error}", name)
    if registration is None:
        yield Problem(Reason.NOT_REGISTERED, "no controller has registered this name on the device", name)
    elif registration.evicted:
        yield Problem(Reason.EVICTED, f"it joins no VIP until `akelb admit {name}`", name)
    elif local.uid and registration.uid != local.uid:
        yield Problem(Reason.CLUSTER_NAME_TAKEN, "another cluster has registered this name", name)


def _not_ready(
    local: Local, selection: Selection, balancers: list[Balancer], known: list[Problem]
) -> list[Problem]:
    """Returns the problems from the planner and from Ready conditions, less those already `known`."""
    own = [(b.record.key, entry) for b in balancers if (entry := b.record.entries.get(local.cluster))]
    vip_names = {entry.uid: key.name for key, entry in own}
    said = {(each.kind, each.namespace, each.name, each.cluster, each.reason) for each in known}
    said |= {
        (p.kind, p.namespace, p.name, local.cluster, p.reason) for p in known if p.reason in OF_EVERY_CLUSTER
    }
    names: dict[tuple[str | None, ...], str] = {(k.kind, k.namespace, e.name): k.name for k, e in own}
    problems = [
        p
        for p in local.foreseen
        if (p.kind, p.namespace, names.get((p.kind, p.namespace, p.name)), p.cluster, p.reason) not in said
        and p.reason not in JUDGED_AFRESH
    ]
    # A condition may be out of date, but only it tells which request failed.
    explained = {(p.kind, p.namespace, p.name) for p in local.foreseen if p.reason != Reason.PENDING}
    for service in local.services:
        report = objects.ready_of(service)
        if report is None or report.ready or report.reason in JUDGED_AFRESH:
            continue
        kind, namespace, name = objects.ref_of("Service", service)
        if (kind, namespace, name) in explained and report.reason not in UNFORESEEABLE:
            continue
        vip_name = vip_names.get(objects.uid(service))
        selected = vip_name is not None or selection.covers(namespace, name)
        if selected and (kind, namespace, vip_name, local.cluster, report.reason) not in said:
            problems.append(Problem(report.reason, report.message, local.cluster, kind, namespace, name))
    return problems
