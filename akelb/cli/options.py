"""What several commands share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from akelb.config import Config
from akelb_drivers.bigip import BigIP, Environment


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


ConfigFile = Annotated[
    Path,
    typer.Option("--config", "-c", envvar="AKELB_CONFIG", metavar="FILE", help="The configuration file."),
]
OutputFormat = Annotated[Output, typer.Option("--output", "-o", case_sensitive=False, help="What to print.")]


@contextlib.contextmanager
def open_device(config: Config, env: Environment | None = None) -> Iterator[BigIP]:
    """Logs out at the end, because an account has only 100 tokens."""
    with contextlib.closing(BigIP(config.bigip, env)) as device:
        yield device
