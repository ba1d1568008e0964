"""`akelb lint`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from akelb.cli.options import Output, OutputFormat, parsing
from akelb.cli.output.documents import print_json
from akelb.cli.output.text import counted, say
from akelb.config.spelling import parse_label
from akelb.lint.linting import lint_files
from akelb.lint.manifests import STDIN
from akelb.lint.problems import Problem


def lint(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="YAML or JSON files, directories, or - for standard input."),
    ],
    config_file: Annotated[
        Path | None,
        typer.Option(
            "--config",
            "-c",
            envvar="AKELB_CONFIG",
            metavar="FILE",
            readable=False,
            help="Also check pools, addresses and classes against this. The files it names may be absent.",
        ),
    ] = None,
    namespace: Annotated[
        str,
        typer.Option("--namespace", "-n", metavar="NAME", help="The namespace of objects that name none."),
    ] = "default",
    output: OutputFormat = Output.TABLE,
) -> None:
    with parsing("--namespace"):
        namespace = parse_label(namespace)
    report = lint_files(files, config_file, namespace)
    if output is Output.JSON:
        print_json({"ok": not report.errors, **asdict(report)})
    else:
        for problem in report.problems:
            say(_line(problem), "red" if problem.severity == "error" else "yellow")
        warnings = len(report.problems) - report.errors
        say(
            f"{counted(report.errors, 'error')} and {counted(warnings, 'warning')}. "
            f"Read {counted(report.objects, 'object')} in {counted(report.files, 'file')}, "
            f"{report.checked} of them for akelb."
        )
    raise typer.Exit(1 if report.errors else 0)


def _line(problem: Problem) -> str:
    file = "<stdin>" if problem.file == STDIN else problem.file
    name = "/".join(filter(None, (problem.namespace, problem.name)))
    subject = " ".join(filter(None, (problem.kind, name)))
    place = f"{file}:{problem.line}" if problem.line else file
    return ": ".join(filter(None, (place, problem.severity, subject, problem.message)))
