"""The `akelb` command."""

import gc
import io
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command

from akelb.errors import AkelbError, printable

INTERRUPTED = 130
# Each is the function of its name, in the module of its name in `akelb.cli.commands`.
COMMANDS = {
    "run": "Run this cluster's controller, until interrupted.",
    "status": "Show the VIPs, their shares and health, migrations, and any problems. Writes nothing.",
    "plan": "Show what the controller would do. Writes nothing, and exits with 2 if there are changes.",
    "doctor": "Check the configuration, the cluster and the device, and say how to fix what is wrong.",
    "lint": "Check manifests as the controller would, with no cluster and no device.",
    "verify": "Try what akelb relies on, with a scratch VIP on this device, and clean up.",
    "history": "List the last 100 actions of operators, and the intents that are in force. Writes nothing.",
    "shift": "Set the split of new connections between clusters, on the device.",
    "migrate": "Move a cluster's traffic to another in steps, and roll back if that one degrades.",
    "adopt": "Take over a VIP that exists already, with no outage and a way back.",
    "evict": (
        "Take a cluster, live or dead, out of every VIP, and keep it out.\n\n"
        "For the members of adopted VIPs, -n and --name select the VIPs to finish."
    ),
    "admit": "Let an evicted name in again, as the same or a rebuilt cluster.",
    "prune": "Free reserved VIPs: those that no cluster is in. One that was kept on purpose needs --name.",
    "detach": (
        "Drop akelb's finalizers before an uninstall. Statuses, the device and traffic stay as they are."
    ),
    "demo": "Move a VIP between two Kubernetes clusters on this machine, with a mock BIG-IP.",
    "mock-bigip": "Serve a mock BIG-IP over HTTPS, until interrupted.",
}


class _Commands(TyperGroup):
    """Loads only the command that is named, since loading them all takes most of a second."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        return name, _load(name) if name else None, rest


def build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        help="One F5 BIG-IP VIP across several Kubernetes clusters.",
        no_args_is_help=True,
        pretty_exceptions_enable=False,  # they show local variables, and with them passwords
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_global_options)
    for name, summary in COMMANDS.items():
        app.command(name, help=summary)(lambda: None)  # only its line in the help is used
    return app


def _load(name: str) -> Any:
    from akelb.cli.options import StrictCommand
    from akelb.cli.output import logs

    logs.configure("warning")
    function = name.replace("-", "_")
    module = import_module(f"akelb.cli.commands.{function}")
    app = typer.Typer(add_completion=False)
    app.command(name, cls=StrictCommand, help=COMMANDS[name])(getattr(module, function))
    return get_command(app)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"akelb {version('akelb')}")
        raise typer.Exit


def _global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # the imports, or a page of pools, make as many objects, and hardly a cycle
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a Job's pod gets this one in place of Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for an ASCII locale
    try:
        build_app()(prog_name="akelb")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except AkelbError as error:
        text = "\n".join(map(printable, str(error).split("\n")))
        print(f"akelb: {text}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # or the interpreter would search every object for cycles as it exits
