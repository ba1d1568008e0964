"""`akelb demo`. The other modules here need the `mock` extra, so they are imported only when it runs."""

from __future__ import annotations

import contextlib
import signal
from typing import Annotated, NoReturn

import typer

from akelb.cli.options import mock_extra
from akelb.errors import AkelbError

_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Stop with both clusters in the VIP, and run until Ctrl-C.")
    ] = False,
) -> None:
    """Move a VIP between two Kubernetes clusters on this machine, with a mock BIG-IP."""
    for number in _ENDINGS:
        signal.signal(number, _interrupt)
    try:
        _perform(keep)
    except KeyboardInterrupt:
        typer.echo("\nInterrupted. Everything that the demo started has stopped.")
        raise typer.Exit(128 + signal.SIGINT) from None
    typer.echo("\nEverything that the demo started has stopped.")
    if not keep:
        typer.echo("To try your own manifests, run: akelb demo --keep")


def _perform(keep: bool) -> None:
    with mock_extra():
        from akelb.cli.demo import playground, story
        from akelb.cli.demo.stage import open_stage
        from akelb_mocks.tools import ToolError, fetch

    typer.echo(story.INTRODUCTION)
    try:
        if keep:
            fetch("kubectl", _progress)
        with open_stage(_progress) as stage, contextlib.ExitStack() as before_stopping:
            before_stopping.callback(_ignore_signals)
            story.tell(stage, story.ARRIVAL if keep else story.WHOLE)
            if keep:
                with contextlib.suppress(KeyboardInterrupt):  # here it is the usual way to end
                    typer.echo(playground.prepare(stage))
                    stage.hold()
    except (ToolError, OSError) as error:
        if isinstance(error, BrokenPipeError):  # as under `| head`, which Typer ends quietly
            raise
        raise AkelbError(f"the demo failed: {error}") from None


def _progress(sentence: str) -> None:
    typer.echo(f"  {sentence} ...")


def _interrupt(*_: object) -> NoReturn:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """An impatient Ctrl-C must not cut the clearing up short."""
    for number in _ENDINGS:
        signal.signal(number, lambda *_: None)
