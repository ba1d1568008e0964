import contextlib
import subprocess

import pytest

from akelb_mocks.bigip import MockBigIP
from akelb_mocks.controllers import start_controller
from tests.support import tool


@pytest.fixture
def mock(tmp_path):
    with MockBigIP(tmp_path / "bigip") as running:
        yield running


@pytest.fixture
def start(mock):
    """Starts `akelb run`. Controllers stop before the mock does."""
    with contextlib.ExitStack() as stack:
        yield lambda config: stack.enter_context(start_controller(config))


@pytest.fixture
def kubectl(tmp_path):
    def run(server, *arguments, stdin=None):
        options = [f"--kubeconfig={server.kubeconfig}", f"--cache-dir={tmp_path}/kubectl"]
        command = [tool("kubectl"), *options, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
