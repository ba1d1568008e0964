"""The checks of `akelb doctor` on Kubernetes. None of them stores anything there."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import yaml

from akelb.config import Config
from akelb.errors import AccessDenied, AkelbError, ConfigError
from akelb.model import Kind, Object, Ref
from akelb.model.findings import Findings, failed, guarded, ok, skipped, some, warning
from akelb_drivers.kube.api import Api, NotFound
from akelb_drivers.kube.cluster import KubeCluster
from akelb_drivers.kube.lease import Election
from akelb_drivers.kube.listing import pages
from akelb_drivers.kube.node_ports import Members, closed_addresses
from akelb_drivers.kube.rights import Right, for_copy, for_routes, needed
from akelb_drivers.kube.watch import Tuning

CHECKS = ("kubernetes", "rbac", "controller", "kube-proxy")
TIMEOUT = 10.0

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_KUBE_PROXY = "/api/v1/namespaces/kube-system/configmaps/kube-proxy"
_GRANT_ROUTES = "Upgrade the chart, or grant these by a ClusterRole, so that a migration can compare routes."
_GRANT_COPY = "Upgrade the chart, or grant those on the ConfigMap by a Role, so that a wipe undoes no move."
_REACH = "Check that the API server is up, and that this host can reach it."


class ClusterDiagnosis:
    """Checks the cluster for `akelb doctor`.

    It leaves `uid`, `nodes` and `objects` for other checks. They stay None if they cannot be read.
    `members` returns the addresses under which a node is a member.
    """

    def __init__(self, config: Config, members: Callable[[Object], Sequence[str]]) -> None:
        self._config, self._members = config, members
        self.uid: str | None = None
        self.nodes: list[Object] | None = None
        self.objects: dict[Ref, Object] | None = None  # Services and Ingresses, with every annotation

    def run(self) -> Findings:
        try:
            tuning = Tuning(request_timeout=TIMEOUT)
            with contextlib.closing(KubeCluster(self._config.kubeconfig, tuning)) as cluster:
                version = cluster.request("GET", "/version").get("gitVersion", "an unknown version")
                with contextlib.suppress(AccessDenied):  # the check of rights says so
                    self.uid = cluster.uid()
                with contextlib.suppress(AccessDenied):
                    self.nodes = cluster.list("Node")
                with contextlib.suppress(AccessDenied):
                    self.objects = dict(_untrimmed(cluster, "Service"))
                    if self._config.ingress_classes:
                        self.objects.update(_untrimmed(cluster, "Ingress"))
                yield ok("kubernetes", f"{cluster.url} runs {version}")
                yield from guarded("rbac", self._rights(cluster), _REACH)
                yield from guarded("controller", self._controller(cluster), _REACH)
                members = [(node, self._members(node)) for node in self.nodes or ()]
                yield from guarded("kube-proxy", _kube_proxy(cluster, members), _REACH)
        except AkelbError as error:
            ours = isinstance(error, ConfigError | AccessDenied)
            fix = "Set kubeconfig to a file with this cluster's address, CA and valid credentials."
            yield failed("kubernetes", str(error), fix if ours else _REACH)
            yield from (skipped(check, "needs the API server") for check in CHECKS[1:])

    def _rights(self, api: Api) -> Findings:
        rights = needed(self._config)
        if lacking := [str(right) for right in rights if not is_allowed(api, right)]:
            yield failed(
                "rbac",
                f"these credentials may not: {', '.join(lacking)}",
                "Grant these to the controller's account: by a ClusterRole or, where a namespace is named, "
                "by a Role there.",
            )
        elif losses := list(self._losses(api)):
            yield warning("rbac", "\n".join(each for each, _ in losses), " ".join(fix for _, fix in losses))
        else:
            yield ok("rbac", f"these credentials have all {len(rights)} rights that the controller needs")

    def _controller(self, cluster: KubeCluster) -> Findings:
        election = Election(self._config, cluster)
        try:
            if not self._config.leader_election.enabled:
                yield skipped("controller", "without leader election, no Lease tells whether one runs")
            elif leader := election.leader():
                yield ok("controller", leader)
            elif election.has_had_leader():
                message = "no controller holds the Lease, so this cluster's VIPs follow no change"
                yield warning("controller", message, "Start `akelb run`, or see why its pod has stopped.")
            else:
                yield skipped("controller", "none has run in this cluster yet")
        except AccessDenied:
            yield skipped("controller", "may not read the Lease")

    def _losses(self, api: Api) -> Iterator[tuple[str, str]]:
        """Yields what the controller has to do without, each with the fix."""
        for rights, loss, fix in (
            (for_routes(self._config), "this cluster's routes are unknown", _GRANT_ROUTES),
            (for_copy(self._config), "the controller keeps no copy in Kubernetes", _GRANT_COPY),
        ):
            if lacking := [str(right) for right in rights if not is_allowed(api, right)]:
                yield f"{loss}, because these credentials may not: {', '.join(lacking)}", fix


def is_allowed(api: Api, right: Right) -> bool:
    resource, _, subresource = right.resource.partition("/")
    attributes = right._asdict() | {"resource": resource, "subresource": subresource}
    review = api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
    return bool(review.get("status", {}).get("allowed"))


def _untrimmed(api: Api, kind: Kind) -> Iterator[tuple[Ref, Object]]:
    """Lists the objects as they are stored. The driver's own listing drops a misspelt annotation."""
    for page in pages(api, kind, Tuning().page_size):
        for obj in page["items"] or ():
            yield Ref(kind, obj["metadata"]["namespace"], obj["metadata"]["name"]), obj


def _kube_proxy(api: Api, members: Members) -> Findings:
    by_hand = "if kube-proxy is in IPVS mode, see that strictARP is true"
    if second := closed_addresses({"mode": "nftables"}, members):
        by_hand += f"; in nftables mode, as on Talos, see that nodePortAddresses covers {some(second)}"
    try:
        settings = _proxy_settings(api.request("GET", _KUBE_PROXY))
    except AccessDenied:
        yield skipped("kube-proxy", f"may not read the ConfigMap kube-system/kube-proxy: {by_hand}")
        return
    except NotFound:
        settings = None
    match settings:
        case None:
            yield skipped("kube-proxy", f"found no settings in a ConfigMap kube-system/kube-proxy: {by_hand}")
        case _ if closed := closed_addresses(settings, members):
            yield failed(
                "kube-proxy",
                f"nodePortAddresses leaves node ports closed on {some(closed)}, which node_address selects",
                "Add their subnet to nodePortAddresses in the ConfigMap kube-system/kube-proxy, and restart "
                "kube-proxy. In nftables mode the default is each node's primary address alone.",
            )
        case {"mode": "ipvs", "ipvs": {"strictARP": True}}:
            yield ok("kube-proxy", "IPVS mode, with strictARP")
        case {"mode": "ipvs"}:
            yield failed(
                "kube-proxy",
                "IPVS mode without strictARP: nodes answer ARP for VIPs, and take traffic from the device",
                "Set ipvs.strictARP to true in the ConfigMap kube-system/kube-proxy, and restart kube-proxy.",
            )
        case _:
            yield ok("kube-proxy", f"{settings.get('mode') or 'iptables'} mode")


def _proxy_settings(config_map: Object) -> dict[str, Any] | None:
    """Finds kube-proxy's settings in a ConfigMap by their kind, as installers differ on the key."""
    for text in (config_map.get("data") or {}).values():
        with contextlib.suppress(yaml.YAMLError, ValueError, RecursionError):
            settings = yaml.safe_load(text)
            if isinstance(settings, dict) and settings.get("kind") == "KubeProxyConfiguration":
                return settings
    return None
