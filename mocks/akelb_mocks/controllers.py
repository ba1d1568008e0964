"""Runs `akelb run` as a child process, against a real API server and the mock BIG-IP."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from akelb_mocks.bigip import MockBigIP
from akelb_mocks.clusters import ApiServer
from akelb_mocks.processes import Process

AKELB = (sys.executable, "-P", "-m", "akelb")  # -P: not whatever the working directory calls akelb


def write_config(
    directory: Path, server: ApiServer, mock: MockBigIP, bigip: Mapping[str, Any] | None = None, **keys: Any
) -> Path:
    """Writes `<cluster>.yaml`. `keys` and `bigip` add to the file and its section, or override them."""
    config = {
        "cluster": server.name,
        "kubeconfig": str(server.kubeconfig),
        "bigip": {
            "urls": [mock.url],
            "partition": mock.partition,
            "username": mock.username,
            "password_file": str(mock.password_file),
            "ca_file": str(mock.ca_file),
            **(bigip or {}),
        },
        "address_pools": {"default": ["203.0.113.0/25"]},
        **keys,
    }
    path = directory / f"{config['cluster']}.yaml"
    path.write_text(yaml.safe_dump(config, sort_keys=False))
    return path


def start_controller(config: Path) -> Process:
    """It logs to a file beside its configuration."""
    return Process(
        [*AKELB, "run", "--config", str(config)],
        config.with_suffix(".log"),
        env={"no_proxy": "*", "NO_PROXY": "*"},  # a proxy in the environment cannot reach these servers
        name=f"the controller of {config.stem}",
    )
