"""Logging in with a password. Heat is real, and a few lines stand in for Keystone's token call."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from akelb.errors import AccessDenied
from tests.heat.helpers import driver


@pytest.fixture
def auth_url(heat):
    endpoint = {"interface": "public", "region": "east", "url": heat.url}
    catalog = [{"type": "orchestration", "endpoints": [endpoint]}]
    token = {"methods": ["password"], "expires_at": "2999-01-01T00:00:00Z", "catalog": catalog}

    class Keystone(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(201 if b'"right-password"' in request else 401)
            self.send_header("X-Subject-Token", "token")
            self.end_headers()
            self.wfile.write(json.dumps({"token": token}).encode())

    with HTTPServer(("127.0.0.1", 0), Keystone) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}/v3"
        server.shutdown()


def test_heat_is_found_in_the_catalog_and_mended_credentials_need_no_restart(
    heat, auth_url, tmp_path, caplog
):
    def write(password, region):
        auth = {"auth_url": auth_url, "user_id": "akelb", "project_id": "admin"}
        cloud = {"auth_type": "v3password", "auth": auth, "region_name": region}
        (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"local": cloud}}))
        (tmp_path / "secure.yaml").write_text(f"clouds: {{local: {{auth: {{password: {password}}}}}}}")

    caplog.set_level("DEBUG")
    write("wrong-password", "east")
    stacks = driver(heat, clouds_file=tmp_path / "clouds.yaml")
    with pytest.raises(AccessDenied, match="refused the credentials"):
        stacks.list()
    write("right-password", "west")
    with pytest.raises(AccessDenied, match="no orchestration endpoint"):
        stacks.list()
    write("right-password", "east")
    assert stacks.list() == []
    assert "-password" not in caplog.text
