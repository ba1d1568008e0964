"""What a start of `akelb` loads. Loading is most of the time that a short command takes."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from akelb.cli.main import COMMANDS, build_app
from akelb_mocks import manifests

SCRIPT = """
import sys
from akelb.cli.main import main
try:
    main()
finally:
    print(*sys.modules, file=sys.stderr)
"""
SELDOM_NEEDED = {"kubernetes", "openstack", "akelb_mocks"}


def loaded_by(line):
    done = subprocess.run([sys.executable, "-c", SCRIPT, *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_the_help_loads_no_command_and_no_heavy_library():
    heavy = {"pydantic", "requests", "urllib3", "structlog", "yaml", "prometheus_client", *SELDOM_NEEDED}
    assert not loaded_by("--help") & {*heavy, "akelb.cli.commands", "akelb_drivers"}


def test_the_controller_loads_no_other_command():
    loaded = loaded_by("run --help")
    assert {each for each in loaded if each.startswith("akelb.cli.commands.")} == {"akelb.cli.commands.run"}
    assert not loaded & {*SELDOM_NEEDED, "akelb.operations"}


def test_lint_loads_nothing_that_could_reach_a_network():
    assert not loaded_by("lint --help") & {*SELDOM_NEEDED, "akelb_drivers", "akelb.controller", "requests"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_listed_command_loads_and_has_its_help(name):
    result = CliRunner().invoke(build_app(), [name, "-h"], env={"COLUMNS": "200"})
    assert result.exit_code == 0
    assert COMMANDS[name].splitlines()[0] in result.output


def test_a_signal_that_another_thread_takes_still_stops_the_main_one():
    """The kernel may hand it to any thread, and Python runs handlers only once the main one wakes."""
    script = """
import signal, threading, time
from akelb.cli.options import stop_on_signals

def take():
    time.sleep(0.2)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

stop = stop_on_signals()
threading.Thread(target=take).start()
stop.wait()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 0


def test_text_that_the_locale_cannot_encode_is_spelt_out():
    manifest = json.dumps(manifests.service("web", annotations={"mclb": "é"}))
    command, env = [sys.executable, "-m", "akelb", "lint", "-"], os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, input=manifest, capture_output=True, text=True, env=env)
    assert (done.returncode, done.stderr, r"\xe9" in done.stdout) == (1, "", True)
