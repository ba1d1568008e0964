"""`akelb lint`, as its users run it."""

import json
import socket

import pytest
import yaml
from typer.testing import CliRunner

from akelb.cli.main import build_app
from akelb.lint import manifests
from akelb.model import PREFIX
from tests.config.samples import MINIMAL
from tests.output_schemas import checked

SITE = {
    **MINIMAL,
    "kubeconfig": "absent",
    "address_pools": {
        "default": ["203.0.113.0/25"],
        "pay": {"ranges": ["198.51.100.0/24"], "namespaces": ["payments"]},
    },
    "named_addresses": {"front": "203.0.113.200"},
    "vip_classes": {"database": {"namespaces": ["payments"]}},
    "ingress_classes": {"vms": {"addresses": ["10.0.0.1"]}},
}


def service(annotations=None, name="web", kind="Service", **spec):
    keys = {key if "/" in key else PREFIX + key: value for key, value in (annotations or {}).items()}
    usual = {"type": "LoadBalancer", "ports": [{"name": "http", "port": 80}]} if kind == "Service" else {}
    return {
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": name, "annotations": keys},
        "spec": usual | spec,
    }


def shared(annotations=None, **spec):
    return service({"mclb": "true", **(annotations or {})}, **spec)


@pytest.fixture(autouse=True)
def _in_a_pull_request(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AKELB_CONFIG", raising=False)
    monkeypatch.setattr(socket, "socket", None)
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(SITE))


def run(*args, text=None):
    return CliRunner().invoke(build_app(), ["lint", *args], input=text, catch_exceptions=False)


def lint(given, *args):
    text = given if isinstance(given, str | bytes) else yaml.safe_dump(given, sort_keys=False)
    result = run("-", "-o", "json", *args, text=text)
    report = checked("lint", result.stdout)
    assert result.exit_code == (0 if report["ok"] else 1)
    assert report["ok"] == all(each["severity"] == "warning" for each in report["problems"])
    return report["problems"]


def keys(given, *args):
    return [each["key"].removeprefix(PREFIX) for each in lint(given, *args)]


def test_a_typo_is_named_with_its_place_and_the_nearest_key(tmp_path):
    (tmp_path / "web.yaml").write_text(yaml.safe_dump(service({"mlcb": "true"})))
    result = run("web.yaml")
    assert (result.exit_code, result.stdout.splitlines()) == (
        1,
        [
            f"web.yaml:5: error: Service web: unknown annotation {PREFIX}mlcb; did you mean 'mclb'?",
            "1 error and 0 warnings. Read 1 object in 1 file, 1 of them for akelb.",
        ],
    )


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        (PREFIX + "mci", "mclb"),
        (PREFIX + "MCLB", "mclb"),
        (PREFIX + "health-check-pth.80", "health-check-path.80"),
        ("AKE.cyberagent.io/mclb", "mclb"),
        ("ake.cyberagnet.io/mlcb", "mclb"),
        ("akelb.io/drain-timeout", "drain-timeout"),
    ],
)
def test_the_nearest_key(key, meant):
    assert [(each["key"], each["nearest"]) for each in lint(service({key: "true"}))] == [
        (key, PREFIX + meant)
    ]


def test_every_problem_of_an_object_is_reported_once():
    mistakes = {
        "priority": "high",
        "drain-timout": "1m",
        "address": "192.0.2.1",
        "address-pool": "pay",
        "vip-class": "databse",
        "health-check-port.80": "htp",
        "health-check-port.81": "admn",
        "health-check-path.99": "/",
        "health-check-timeout": "2s",
    }
    obj = shared(mistakes, ports=[{"port": 80}, {"port": 81}], loadBalancerSourceRanges=["all"])
    assert keys(obj, "-c", "site.yaml") == [*mistakes, "spec.loadBalancerSourceRanges"]


@pytest.mark.parametrize(
    "annotation",
    [{"address": "back"}, {"address": "192.0.2.1"}, {"address-pool": "pay"}, {"vip-class": "database"}],
)
def test_only_the_configuration_knows_pools_addresses_and_classes(annotation):
    assert (keys(shared(annotation)), keys(shared(annotation), "-c", "site.yaml")) == ([], [*annotation])


def test_an_object_without_a_namespace_takes_the_one_that_is_given():
    obj = shared({"address-pool": "pay", "vip-class": "database"})
    assert all("--namespace" in each["message"] for each in lint(obj, "-c", "site.yaml"))
    assert lint(obj, "-c", "site.yaml", "-n", "payments") == []


def test_a_bad_address_is_not_blamed_on_a_missing_default_pool(tmp_path):
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(SITE | {"address_pools": {"other": "192.0.2.0/24"}}))
    assert keys(shared({"address": "back"}), "-c", "site.yaml") == ["address"]
    assert keys(shared({"health-check-port": "x"}), "-c", "site.yaml") == [
        "address-pool",
        "health-check-port",
    ]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("true", "a boolean"),
        ("y", "a boolean"),
        ("10", "a number"),
        ("1e3", "a number"),
        ("[a]", "only text"),
    ],
)
def test_kubernetes_takes_only_text(typed, cause):
    text = yaml.safe_dump(shared({"example.com/note": "VALUE"}))
    (problem,) = lint(text.replace("VALUE", typed))
    assert cause in problem["message"]


@pytest.mark.parametrize("typed", ["1:30", "2024-01-01", "=", "", "10.0.0.1"])
def test_what_kubernetes_reads_as_text_passes(typed):
    assert lint(yaml.safe_dump(shared({"example.com/note": "VALUE"})).replace("VALUE", typed)) == []


@pytest.mark.parametrize(
    ("obj", "key"),
    [
        (shared(type="ClusterIP"), "spec.type"),
        (shared(loadBalancerClass="example.com/other"), "spec.loadBalancerClass"),
        (service(loadBalancerClass="ake.cyberagent.io/akeld"), "spec.loadBalancerClass"),
        (service({"priority": "1"}), "mclb"),
        (service({"mclb": "true"}, kind="Deployment"), "mclb"),
        (
            service(kind="Deployment", template={"metadata": {"annotations": {PREFIX + "mclb": "true"}}}),
            "mclb",
        ),
        (service(kind="Gateway", infrastructure={"annotations": {PREFIX + "mlcb": "true"}}), "mlcb"),
        (service(annotations=None) | {"annotations": {PREFIX + "mclb": "true"}}, "mclb"),
        (shared() | {"apiVersion": "serving.knative.dev/v1"}, "mclb"),
        (service({"mci": "true"}, kind="Ingress", ingressClassName="nginx"), "spec.ingressClassName"),
        (service({"ingress-vms": "2"}, kind="Ingress", ingressClassName="vms"), "ingress-vms"),
        (service({"node-selector": "a=b"}, kind="Ingress"), "node-selector"),
        (shared(ports=[{"port": "80"}]), "spec.ports.port"),
        (shared(ports=[]), "spec.ports"),
        (shared(externalTrafficPolicy="local"), "spec.externalTrafficPolicy"),
    ],
)
def test_an_error(obj, key):
    assert [(e["key"].removeprefix(PREFIX), e["severity"]) for e in lint(obj, "-c", "site.yaml")] == [
        (key, "error")
    ]


@pytest.mark.parametrize(
    "annotations",
    [
        {"mclb": "false", "shared-name": "shop"},
        {"address": "front", "address-pool": "default"},
        {"forwarding": "snat", "health-check-transparent": "true"},
        {"allowed-clusters": "b"},
    ],
)
def test_what_has_no_effect_is_a_warning(annotations):
    (problem,) = lint(shared(annotations), "-c", "site.yaml")
    assert (problem["key"], problem["severity"]) == (PREFIX + [*annotations][-1], "warning")


@pytest.mark.parametrize(
    ("annotations", "reason"),
    [
        ({"shared-name": "x"}, "DuplicateName"),
        ({"address": "192.0.2.1"}, "AddressInUse"),
        ({"address-group": "g"}, "PortInUse"),
    ],
)
def test_two_services_clash(annotations, reason):
    problems = lint([shared(annotations), shared(annotations), shared(annotations, name="api")])
    assert [(each["name"], each["reason"]) for each in problems] == [("api", reason)]


def test_a_repeated_annotation():
    line = f"    {PREFIX}mclb: 'true'\n"
    assert keys(yaml.safe_dump(shared()).replace(line, line * 2)) == ["mclb"]


def test_documents_lists_json_and_directories(tmp_path):
    bad, others = shared({"priority": "x"}), [service(), service(kind="Ingress"), {"kind": "ConfigMap"}]
    (folder := tmp_path / "apps" / ".hidden").mkdir(parents=True)
    (folder / "skipped.yaml").write_text("{")
    text = "---\n# Source: empty\n---\n" + yaml.safe_dump_all([*others, bad])
    (tmp_path / "apps/a.YML").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    (tmp_path / "apps/b.json").write_text(json.dumps({"kind": "List", "items": [bad]}, indent="\t"))
    report = json.loads(run("apps", "-o", "json").stdout)
    assert (report["files"], report["objects"], report["checked"]) == (2, 5, 2)
    assert [each["file"] for each in report["problems"]] == ["apps/a.YML", "apps/b.json"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: [", "not valid YAML"),
        ("a: {{ .Values.a }}", "render it first"),
        ("[" * 5000, "nest"),
        (b"a: \xff", "UTF-8"),
        ("no such chart", "plain text"),
        ("", "holds no object"),
        ("&a [*a]", "holds no object"),
        ("#" * 10_001, "larger than"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read(text, cause, monkeypatch):
    monkeypatch.setattr(manifests, "MAX_SIZE", 10_000)
    (problem,) = lint(text)
    assert (cause in problem["message"], problem["severity"]) == (True, "error")


@pytest.mark.parametrize(
    "key", ["loadBalancerSourceRange", "LoadBalancerSourceRanges", "loadbalancerSourceRanges"]
)
def test_a_misspelt_field_that_would_leave_the_vip_open_is_an_error(key):
    real = {
        "internalTrafficPolicy": "Local",
        "externalIPs": [],
        "clusterIP": "",
        "clusterIPs": [],
        "selector": {},
    }
    (problem,) = lint(shared(**{key: ["10.0.0.0/8"]}, **real, trafficDistribution="PreferClose"))
    assert (problem["severity"], problem["key"]) == ("error", f"spec.{key}")
    assert problem["message"].endswith("write spec.loadBalancerSourceRanges")


def test_a_misspelt_field_of_a_port_is_an_error():
    (problem,) = lint(shared(ports=[{"port": 53, "protocl": "UDP", "appProtocol": "dns", "targetPort": 53}]))
    assert problem["message"].endswith("write spec.ports.protocol")


def test_a_missing_file_or_configuration_does_not_hide_the_rest():
    problems = lint(shared({"priority": "x"}), "absent.yaml", "-c", "none.yaml")
    assert [each["file"] for each in problems] == ["none.yaml", "-", "absent.yaml"]


@pytest.mark.parametrize("junk", [None, 1, "x", [None], [[]], {"a": 1}, [{"port": {}}]], ids=repr)
def test_no_shape_gives_a_traceback(junk):
    fields = ("type", "ports", "ipFamilies", "loadBalancerSourceRanges", "sessionAffinityConfig")
    objects = [shared(**{name: junk}) for name in fields] + [
        shared({"priority": "x"}) | {key: junk} for key in shared()
    ]
    assert lint(objects)


def test_a_name_cannot_steer_the_terminal():
    assert "\\x1b[2J[red]" in run("-", text=yaml.safe_dump(service({"mlcb": ""}, "\x1b[2J[red]"))).stdout
