"""`akelb doctor` on a real API server, and on the mock over HTTPS."""

import contextlib
import json
import re
import socket
import threading

import pytest
import yaml
from typer.testing import CliRunner

from akelb import config as configuration
from akelb.cli.commands.doctor import CHECKS
from akelb.cli.main import build_app
from akelb.model.findings import Finding
from akelb_drivers.bigip import BigIP
from akelb_drivers.kube import KubeCluster
from akelb_drivers.kube.diagnosis import is_allowed
from akelb_drivers.kube.lease import Lease
from akelb_drivers.kube.rights import for_copy, for_routes, needed
from akelb_mocks import manifests
from akelb_mocks.bigip import HaPair, MockBigIP
from akelb_mocks.clusters import write_kubeconfig
from tests.output_schemas import checked, declared, described, schema
from tests.support import eventually

RBAC = "rbac.authorization.k8s.io"
INGRESS = {"ingress_classes": {"edge": {"addresses": ["10.0.1.200", "10.7.0.1"]}}}


class Clinic:
    def __init__(self, server, mock, path):
        self.server, self.mock, self.device, self.path = server, mock, mock.device, path
        self.configure()

    def configure(self, bigip=None, **keys):
        device = {"urls": [self.mock.url], "partition": "akelb", "username": "admin"}
        device |= {"password_file": str(self.mock.password_file), "ca_file": str(self.mock.ca_file)}
        device = {key: value for key, value in (device | (bigip or {})).items() if value is not None}
        base = {"cluster": "cluster-a", "kubeconfig": str(self.server.kubeconfig), "bigip": device}
        self.path.write_text(yaml.safe_dump(base | {"address_pools": {"main": ["203.0.113.0/25"]}} | keys))
        return self

    def invoke(self, *arguments):
        arguments = ["doctor", "--config", str(self.path), *arguments]
        return CliRunner().invoke(build_app(), arguments, env={"COLUMNS": "200"}, catch_exceptions=False)

    def run(self, *, write=False):
        """Checks what holds for every report, and returns the states that are not ok."""
        result = self.invoke("-o", "json", "--yes" if write else "--read-only")
        report = checked("doctor", result.stdout)
        self.findings = [Finding(**finding) for finding in report["findings"]]
        assert tuple(dict.fromkeys(finding.check for finding in self.findings)) == CHECKS
        assert all(bool(f.mend) == (f.state in ("warning", "failed")) for f in self.findings)
        assert result.exit_code == (not report["ok"]) == any(f.state == "failed" for f in self.findings)
        return {f.check: f.state for f in self.findings if f.mend}

    def said(self, check):
        return "\n".join(f"{f.state}: {f.message} {f.mend}" for f in self.findings if f.check == check)

    def driver(self):
        return contextlib.closing(BigIP(configuration.load(self.path).bigip))


def connect(device):
    device.post("net/vlan", {"name": "nodes"})
    device.post("net/self", {"name": "self", "address": "10.0.1.254/24", "vlan": "/Common/nodes"})


@pytest.fixture
def fresh(clusters, tmp_path):
    with MockBigIP(tmp_path / "mock") as mock:
        yield Clinic(clusters[0], mock, tmp_path / "akelb.yaml")


@pytest.fixture
def clinic(fresh):
    fresh.server.create(manifests.node("node-1", "10.0.1.1"))
    connect(fresh.device)
    return fresh


@pytest.fixture
def closed_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{reserved.getsockname()[1]}"


def test_it_lists_near_misses_of_the_annotations_and_the_class(clinic):
    def create(name, annotations=None, labels=None, **spec):
        service = manifests.service(name, **spec)
        service["metadata"] |= {"annotations": annotations, "labels": labels}
        clinic.server.create(service)

    create("right", {"ake.cyberagent.io/mclb": "true"}, loadBalancerClass="ake.cyberagent.io/akelb")
    create("theirs", {"metallb.io/address-pool": "x"}, {"priority": "1"}, loadBalancerClass="metallb.io/lb")
    assert clinic.run() == {}
    create("domain", {"ake.cyberagent.com/mclb": "true"})
    create("bare", {"mclb": "true"})
    create("percent", {"ake.cyberagent.io/mclb": "true", "ake.cyberagnet.io/traffic-percent": "5"})
    create("label", labels={"ake.cyberagent.io/mclb": "true"})
    create("short", loadBalancerClass="ake.cyberagent.io/ake")
    create("word", loadBalancerClass="akelb")
    create("inner", {"ake.cyberagent.io/mclb": "true"}, type="NodePort")
    assert clinic.run() == {"spelling": "warning"}
    said = {f.message.rpartition("/")[2]: f.mend for f in clinic.findings if f.check == "spelling"}
    assert said.keys() == {"domain", "bare", "percent", "label", "short", "word", "inner"}
    assert "ake.cyberagent.io/mclb" in said["domain"]
    assert "ake.cyberagent.io/traffic-percent" in said["percent"]
    assert "ake.cyberagent.io/akelb" in said["short"]


def test_a_fresh_mock_and_cluster_pass_and_the_proof_leaves_nothing(fresh):
    assert fresh.run(write=True) == {"nodes": "warning", "subnets": "warning"}
    assert fresh.said("transactions").startswith("ok")
    assert fresh.device.items("ltm/data-group/internal") == []
    assert not fresh.device.auth.tokens
    result = fresh.invoke()
    assert "writes scratch data groups" in result.stderr
    assert "Fix: Give the unit a self IP" in result.stdout


def test_read_only_sends_nothing_but_reads_and_its_login(clinic):
    clinic.configure({"vlans": ["nodes"], "traffic_group": "traffic-group-1", "route_domain": 0})
    assert clinic.run() == {}
    assert clinic.said("transactions").startswith("skipped")
    assert [r.method for r in clinic.device.requests if r.method != "GET"] == ["POST", "DELETE"]
    assert not any(request.is_write for request in clinic.device.requests)


def test_a_bad_configuration_is_a_finding_and_its_text_stays_text(clinic):
    clinic.configure(**{"[/red]\x1b[2J": 1})
    assert clinic.run() == {"config": "failed"}
    shown = clinic.invoke().stdout
    assert "[/red]" in shown
    assert "\x1b" not in shown
    clinic.path.unlink()
    assert clinic.run() == {"config": "failed"}


def test_one_side_that_is_down_leaves_the_other_checked(clinic, closed_url, tmp_path):
    clinic.configure({"urls": [closed_url]})
    assert clinic.run() == {"login": "failed"}
    assert clinic.said("rbac").startswith("ok")
    kubeconfig = write_kubeconfig(tmp_path / "down", "down", closed_url, None, "unused")
    assert clinic.configure(kubeconfig=str(kubeconfig)).run(write=True) == {"kubernetes": "failed"}
    assert clinic.said("transactions").startswith("ok")
    kubeconfig.unlink()
    assert clinic.run() == {"config": "failed", "kubernetes": "failed"}
    assert clinic.said("pools").startswith("ok")


def grant(server, name, rights):
    for number, right in enumerate(rights):
        kind = "Role" if right.namespace else "ClusterRole"
        metadata = {"name": f"{name}-{number}"} | ({"namespace": right.namespace} if right.namespace else {})
        rule = {"apiGroups": [right.group], "resources": [right.resource], "verbs": [right.verb]}
        rule["resourceNames"] = [right.name] if right.name else []
        common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
        server.apply(common | {"kind": kind, "rules": [rule]})
        subject = {"kind": "ServiceAccount", "namespace": "default", "name": name}
        role = {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]}
        server.apply(common | {"kind": f"{kind}Binding", "subjects": [subject], "roleRef": role})
    kubeconfig = server.service_account_kubeconfig("default", name)
    with contextlib.closing(KubeCluster(kubeconfig)) as api:
        eventually(lambda: all(is_allowed(api, right) for right in rights))
    return str(kubeconfig)


def test_a_service_account_needs_exactly_the_listed_rights(clinic):
    rights = needed(configuration.load(clinic.path))
    assert clinic.configure(kubeconfig=grant(clinic.server, "doctor-old", rights)).run() == {
        "rbac": "warning"
    }
    assert "routes are unknown" in clinic.said("rbac")
    assert "keeps no copy in Kubernetes" in clinic.said("rbac")
    config = configuration.load(clinic.path)
    kubeconfig = grant(clinic.server, "doctor-exact", rights + for_routes(config) + for_copy(config))
    assert clinic.configure(kubeconfig=kubeconfig).run() == {}
    assert clinic.said("kube-proxy").startswith("skipped: may not read")
    assert clinic.configure(kubeconfig=kubeconfig, **INGRESS).run()["rbac"] == "failed"
    assert "patch ingresses/status" in clinic.said("rbac")
    assert "services" not in clinic.said("rbac")
    assert clinic.configure(kubeconfig=kubeconfig, leader_election={"name": "b"}).run() == {"rbac": "failed"}
    assert "update leases.coordination.k8s.io b in default" in clinic.said("rbac")
    assert clinic.configure(kubeconfig=grant(clinic.server, "doctor-none", [])).run() == {"rbac": "failed"}
    assert all(str(right) in clinic.said("rbac") for right in rights)


def test_ipvs_needs_strict_arp(clinic):
    config_map = {"apiVersion": "v1", "kind": "ConfigMap"}
    config_map["metadata"] = {"namespace": "kube-system", "name": "kube-proxy"}
    cases = {"mode: ipvs": "failed", "mode: ipvs\nipvs: {strictARP: true}": "ok", "mode: ''": "ok"}
    try:
        for text, state in (cases | {"mode: [": "skipped"}).items():
            data = {"a.conf": "kind: Config", "config.conf": f"kind: KubeProxyConfiguration\n{text}"}
            clinic.server.apply(config_map | {"data": data})
            clinic.run()
            assert clinic.said("kube-proxy").startswith(state)
    finally:
        clinic.server.delete("ConfigMap", "kube-system", "kube-proxy")


def test_node_ports_must_be_open_on_the_address_that_node_address_selects(clinic):
    clinic.server.create(manifests.node("node-2", "192.168.0.2", "10.0.1.2"))
    clinic.configure(node_address=["10.0.1.0/24"]).run()
    assert re.match("skipped.* nodePortAddresses covers 10.0.1.2 ", clinic.said("kube-proxy"))
    config_map = {"apiVersion": "v1", "kind": "ConfigMap"}
    config_map["metadata"] = {"namespace": "kube-system", "name": "kube-proxy"}
    cases = {
        "mode: nftables": "10.0.1.2",
        "nodePortAddresses: [primary]": "10.0.1.2",
        "nodePortAddresses: [192.168.0.0/16, 7]": "10.0.1.1, 10.0.1.2",
        "mode: nftables\nnodePortAddresses: [10.0.0.0/8]": None,
        "nodePortAddresses: ['fd00::/8']": None,
        "mode: iptables": None,
    }
    try:
        for text, closed in cases.items():
            data = {"config.conf": f"kind: KubeProxyConfiguration\n{text}"}
            clinic.server.apply(config_map | {"data": data})
            clinic.run()
            failure = f"failed: nodePortAddresses leaves node ports closed on {closed}, which"
            assert clinic.said("kube-proxy").startswith(failure if closed else "ok")
    finally:
        clinic.server.delete("ConfigMap", "kube-system", "kube-proxy")


def test_an_unverified_certificate_warns_and_an_untrusted_one_fails(clinic):
    assert clinic.configure({"ca_file": None, "insecure_skip_verify": True}).run() == {"tls": "warning"}
    assert clinic.configure({"ca_file": None}).run() == {"login": "failed"}
    assert "bigip.ca_file" in clinic.said("login")
    (printed,) = re.findall("SHA-256 ([0-9a-f]{64})", clinic.said("tls"))
    assert clinic.configure({"ca_file": None, "cert_sha256": printed}).run() == {}
    assert "verified against bigip.cert_sha256" in clinic.said("tls")


@pytest.mark.parametrize(("version", "states"), [("13.1.0.8", {}), ("12.1.5", {"version": "warning"})])
def test_it_checks_the_version(clinic, version, states):
    clinic.device.quirks.version = version
    assert clinic.run() == states
    assert f"TMOS {version}" in clinic.said("version")


def test_a_wrong_password_is_tried_once_and_never_shown(clinic):
    password = clinic.mock.password
    clinic.device.set_password("admin", "another")
    assert clinic.run(write=True) == {"login": "failed"}
    assert len(clinic.device.requests) == 1
    assert password not in str(clinic.findings)


def test_a_manager_cannot_save_and_a_guest_cannot_write(clinic):
    for role in ("Manager", "Guest"):
        clinic.device.add_user(role, clinic.mock.password, role, "akelb")
    assert clinic.configure({"username": "Manager"}).run(write=True) == {"role": "warning"}
    assert "cannot save" in clinic.said("role")
    assert clinic.configure({"username": "Manager", "save_interval": "0s"}).run() == {}
    assert "has at most" in clinic.said("pools")
    found = clinic.configure({"username": "Guest"}).run(write=True)
    assert found == {"role": "failed", "transactions": "failed"}


def test_what_the_configuration_names_must_exist(clinic):
    assert clinic.configure({"partition": "absent"}).run() == {"partition": "failed"}
    clinic.configure({"route_domain": 7, "vlans": ["nodes", "x"], "traffic_group": "x", "sync_group": "x"})
    failures = dict.fromkeys(("sync", "route-domain", "vlans", "traffic-group"), "failed")
    assert clinic.run() == failures | {"subnets": "warning"}


def test_the_name_may_be_ours_taken_or_evicted(clinic):
    with clinic.driver() as driver:
        driver.registry.register(
            "cluster-a", clinic.server.get("Namespace", None, "kube-system")["metadata"]["uid"]
        )
        assert clinic.run() == {}
        driver.registry.evict("cluster-a")
        assert clinic.run() == {"registration": "failed"}
        assert "is evicted" in clinic.said("registration")
        driver.registry.admit("cluster-a")
        driver.registry.register("cluster-a", "other-uid")
    assert clinic.run() == {"registration": "failed"}
    assert "other-uid" in clinic.said("registration")


def test_transactions_that_are_not_atomic_fail(clinic):
    clinic.device.quirks.transaction_not_atomic = True
    assert clinic.run(write=True) == {"transactions": "failed"}
    assert clinic.device.items("ltm/data-group/internal") == []


def test_foreign_addresses_full_pools_and_distant_members_warn(clinic):
    clinic.server.create(manifests.node("far", "10.9.0.1"))
    clinic.device.post("ltm/node", {"name": "theirs", "partition": "Common", "address": "203.0.113.9"})
    pools = {"main": ["203.0.113.9", "2001:db8::/64"]}
    clinic.configure(address_pools=pools, named_addresses={"shop": "10.0.1.254"}, **INGRESS)
    assert clinic.run() == {"pools": "warning", "subnets": "warning"}
    for words in ("203.0.113.9 (node /Common/theirs)", "warning: the pool main has 0 of 1 IPv4", "shop"):
        assert words in clinic.said("pools")
    assert ": node far (10.9.0.1), a VM of the class edge (10.7.0.1) Give" in clinic.said("subnets")
    assert clinic.configure(node_address="ExternalIP").run()["nodes"] == "warning"


def test_a_pair_needs_both_units_listed_one_active_and_a_way_to_sync(clinic, tmp_path, closed_url):
    pair = HaPair()
    for unit in pair.units:
        connect(unit)
        unit.set_password("admin", clinic.mock.password)
    with contextlib.ExitStack() as stack:
        active, standby = (
            stack.enter_context(MockBigIP(tmp_path / "mock", device=unit)).url
            for unit in (pair.active, pair.standby)
        )
        pair.sync()

        def run(*urls, group="failover"):
            return clinic.configure({"urls": list(urls), "sync_group": group}).run()

        assert run(standby, active) == {}
        assert run(active) == {"ha": "warning"}
        assert run(standby) == run(active, clinic.mock.url) == {"ha": "failed"}
        assert run(closed_url, active) == {"login": "failed"}
        assert run(standby, active, group=None) == {}
        pair.active.post("ltm/pool", {"name": "new", "partition": "akelb"})
        assert run(standby, active) == {"sync": "warning"}
        assert "Changes Pending" in clinic.said("sync")
        pair.standby.post("ltm/pool", {"name": "theirs", "partition": "Common"})
        assert run(standby, active, group=None) == {"sync": "failed"}
        assert "changes of its own" in clinic.said("sync")


def test_every_check_and_json_field_is_documented():
    findings = schema("doctor")["properties"]["findings"]
    assert described(findings) == [declared(Finding)]
    text = findings["items"]["properties"]["check"]["description"]
    assert [name for name in CHECKS if not re.search(rf"(^|[.,] ){name}[:,]", text)] == []


def test_strict_fails_on_a_node_that_is_not_on_the_devices_vlan(clinic):
    assert clinic.invoke("--strict", "--read-only").exit_code == 0
    clinic.server.create(manifests.node("node-2", "10.9.9.9"))
    assert clinic.run() == {"subnets": "warning"}
    strict = clinic.invoke("--strict", "--read-only", "-o", "json")
    assert (strict.exit_code, json.loads(strict.stdout)["ok"]) == (1, False)


def test_it_says_which_mode_the_nodes_need_and_checks_the_snat_pool(clinic):
    assert clinic.configure({"snat_pool": "k8s"}).run() == {"snat-pool": "failed"}
    assert "DSR and SNAT both reach them" in clinic.said("subnets")
    clinic.server.create(manifests.node("node-2", "10.9.9.9"))
    clinic.device.post("ltm/snatpool", {"name": "/Common/k8s", "members": ["2001:db8::50"]})
    assert clinic.run() == {"subnets": "warning", "snat-pool": "warning"}, clinic.said("snat-pool")
    assert "needs SNAT" in clinic.said("subnets")
    assert "no IPv4 address" in clinic.said("snat-pool")
    clinic.device.patch("ltm/snatpool/~Common~k8s", {"members": ["10.0.1.50"]})
    assert clinic.configure({"snat_pool": "k8s"}, forwarding="snat").run() == {}
    assert "needs SNAT, as configured" in clinic.said("subnets")


def test_it_warns_once_a_controller_that_has_run_has_stopped(clinic):
    with contextlib.closing(KubeCluster(clinic.server.kubeconfig)) as cluster:
        lease = Lease(cluster, "default", "akelb", "pod-1")
        assert lease.acquire(threading.Event())
        try:
            assert "controller" not in clinic.run()
            assert "ok: pod-1 holds the Lease" in clinic.said("controller")
        finally:
            lease.release()
    assert clinic.run()["controller"] == "warning"
