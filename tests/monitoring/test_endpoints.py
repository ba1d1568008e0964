"""A real `akelb run`, asked over HTTP."""

import re
import socket

from akelb_mocks import manifests
from akelb_mocks.clusters import free_port
from akelb_mocks.controllers import write_config
from tests.monitoring.helpers import QUICK, events, get, scrape, total
from tests.support import eventually


def test_a_busy_port_is_one_clear_message(clusters, mock, start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        address = f"127.0.0.1:{busy.getsockname()[1]}"
        process = start(write_config(tmp_path, clusters[0], mock, listen=address))
        assert process.wait() == 1
    assert process.output() == f"akelb: listen: cannot serve on {address}: Address already in use\n"


def test_while_kubernetes_is_down_a_replica_is_alive_and_says_why_it_is_not_ready(
    clusters, mock, start, tmp_path
):
    kubeconfig = tmp_path / "kubeconfig"
    text = clusters[0].kubeconfig.read_text()
    kubeconfig.write_text(re.sub(r"127\.0\.0\.1:\d+", f"127.0.0.1:{free_port()}", text))
    process = start(write_config(tmp_path, clusters[0], mock, kubeconfig=str(kubeconfig), **QUICK))
    eventually(lambda: get(process, "/readyz") == (503, "waiting for Kubernetes"))
    assert get(process, "/healthz") == get(process, "/healthz/?verbose") == (200, "ok")
    assert get(process, "/")[0] == 404
    found = scrape(process)
    assert (total(found, "akelb_leader"), total(found, "akelb_device_up")) == (0, None)


def test_writes_are_logged_and_counted_and_a_device_outage_fails_no_probe(clusters, mock, start, tmp_path):
    server = clusters[0]
    server.create(manifests.node("node-1", "10.0.1.1"))
    server.create(manifests.endpoint_slice("web", endpoints=[("10.244.0.1", "node-1", True)]))
    server.create(manifests.service("web", annotations={"mclb": "true"}))
    process = start(write_config(tmp_path, server, mock, log_level="debug", **QUICK))
    eventually(lambda: events(process, "status_published"), 30)
    assert get(process, "/readyz") == (200, "leading")

    def every_write_is_one_line():
        sent = [r for r in list(mock.device.requests) if r.method != "GET" and "/mgmt/shared/" not in r.path]
        logged = [
            (e["method"], f"/mgmt/tm/{e['path']}", e["status"]) for e in events(process, "device_write")
        ]
        assert sorted(logged) == sorted((r.method, r.path, r.status) for r in sent)
        return logged

    patches = sum(method == "PATCH" for method, _, _ in eventually(every_write_is_one_line))
    found = scrape(process)
    assert total(found, "akelb_device_requests_total", method="PATCH") == patches
    assert total(found, "akelb_device_request_duration_seconds_count", method="PATCH") == patches
    assert (total(found, "akelb_device_up"), total(found, "akelb_device_request_errors_total")) == (1, 0)

    secrets = [mock.password, server.token, *mock.device.auth.tokens]
    mock.stop()
    eventually(lambda: total(scrape(process), "akelb_device_up") == 0)
    assert total(scrape(process), "akelb_device_request_errors_total") > 0
    assert get(process, "/healthz") == (200, "ok")
    assert get(process, "/readyz") == (200, "leading, but the device is unavailable")
    said = process.output() + get(process, "/metrics")[1]
    assert [secret for secret in secrets if secret in said] == []
