"""Goes through the files, and gives each fault its place."""

from collections.abc import Iterable
from pathlib import Path

from akelb.config import Config, schema
from akelb.errors import ConfigError
from akelb.lint.clashes import Claims
from akelb.lint.manifests import STDIN, Located, Unreadable, files_in, lines_of, mapping_at, objects_in
from akelb.lint.objects import Site, judge
from akelb.lint.problems import Fault, Problem, Report


def lint_files(
    arguments: Iterable[str], config_file: Path | None = None, namespace: str = "default"
) -> Report:
    """Checks files, directories and `-`. Whatever cannot be read is a problem in the report."""
    report = Report()
    try:
        # With no context, the files that the configuration names need not exist.
        site = Site(schema.read(config_file, Config, None) if config_file else None, namespace)
    except ConfigError as error:
        message = str(error).removeprefix(f"{config_file}: ")
        report.problems.append(Problem(file=str(config_file), message=message))
        site = Site(None, namespace)
    files: list[str] = []
    for argument in arguments:
        try:
            files += files_in(argument)
        except Unreadable as error:
            report.problems.append(Problem(file=argument, message=str(error)))
    for file in dict.fromkeys(files):
        _lint_file(file, site, report)
    return report


def _lint_file(file: str, site: Site, report: Report) -> None:
    claims, before = Claims(), report.objects
    report.files += 1
    try:
        for manifest in objects_in(file):
            report.objects += 1
            if verdict := judge(manifest, site):
                report.checked += 1
                faults = [*verdict.faults, *(claims.add(verdict.wanted) if verdict.wanted else ())]
                lines = lines_of(manifest) if faults else {}
                problems = (_placed(each, file, manifest, lines) for each in faults)
                report.problems += sorted(problems, key=lambda each: each.line or 0)
    except Unreadable as error:
        report.problems.append(Problem(file=file, line=error.line, message=str(error)))
    else:
        if file == STDIN and report.objects == before:
            message = "standard input holds no object; did the command before the pipe fail?"
            report.problems.append(Problem(file=file, message=message))


def _placed(fault: Fault, file: str, manifest: Located, lines: dict[str, int]) -> Problem:
    metadata = mapping_at(manifest, "metadata")
    return Problem(
        file=file,
        line=lines.get(fault.key or "", manifest.line),
        kind=_text(manifest.get("kind")),
        namespace=_text(metadata.get("namespace")),
        name=_text(metadata.get("name")),
        **fault._asdict(),
    )


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None
