"""What `akelb run` says when it cannot do its work."""

import json

import pytest
import trustme

from akelb_mocks.clusters import write_kubeconfig
from akelb_mocks.controllers import write_config
from tests.support import eventually

WRONG_SECRET = "not-the-right-secret"


@pytest.fixture
def server(clusters):
    return clusters[0]


@pytest.fixture
def refusal(server, mock, start, tmp_path):
    """The one line that a controller with these settings exits with."""

    def run(**settings):
        controller = start(write_config(tmp_path, server, mock, **settings))
        assert controller.wait() == 1
        (line,) = controller.output().splitlines()
        assert line.startswith("akelb: ")
        secrets = [mock.password, server.token, WRONG_SECRET, *mock.device.auth.tokens]
        assert not [secret for secret in secrets if secret in line]
        assert mock.device.auth.live_tokens(mock.username) == []
        return line

    return run


def test_an_unknown_key_is_named_with_the_nearest_known_one(refusal):
    assert "unknown key 'partiton'; did you mean 'partition'?" in refusal(bigip={"partiton": "akelb"})


def test_a_wrong_password_is_tried_once(refusal, mock, tmp_path):
    (tmp_path / "wrong").write_text(WRONG_SECRET)
    assert "refused the login of 'admin'" in refusal(bigip={"password_file": "wrong"})
    assert [request.status for request in mock.device.requests] == [401]


def test_a_device_with_an_untrusted_certificate_is_sent_nothing(refusal, mock, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    line = refusal(bigip={"ca_file": "other.pem"})
    assert "certificate" in line
    assert "bigip.ca_file" in line
    assert not mock.device.requests


def test_a_missing_partition_is_named_with_those_that_exist(refusal):
    line = refusal(bigip={"partition": "staging"})
    assert "has no partition 'staging'" in line
    assert line.endswith("it has Common, akelb")


def test_a_token_that_kubernetes_refuses_is_reported(refusal, server, tmp_path):
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", "a", server.url, server.ca_file, WRONG_SECRET)
    assert "Kubernetes answered 401" in refusal(kubeconfig=str(kubeconfig))


def test_an_unreachable_api_server_is_reported_once_and_waited_for(server, mock, start, tmp_path):
    server.stop()
    controller = start(write_config(tmp_path, server, mock, poll_interval="50ms"))
    eventually(lambda: controller.output().endswith("\n"), 60)
    server.start()
    eventually(lambda: "cluster_registered" in controller.output(), 60)
    assert controller.stop(30) == 0

    first, *others = map(json.loads, controller.output().splitlines())
    assert first["error"].startswith(f"no answer from Kubernetes at {server.url}")
    assert not [event for event in others if "no answer" in event.get("error", "")]
    assert not [secret for secret in (mock.password, server.token) if secret in controller.output()]
