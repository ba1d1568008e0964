"""The manual says what the code does."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = (line for line in (ROOT / "README.md").read_text().splitlines() if line.endswith("/tox"))
    assert command in (ROOT / ".ci/run").read_text().splitlines()


def test_the_conditions_page_has_every_reason_and_no_other():
    source = "".join(
        path.read_text() for part in ("akelb", "drivers") for path in (ROOT / part).rglob("*.py")
    )
    documented = set(re.findall(r"^\| `([A-Z]\w+)`", (ROOT / "docs/conditions.md").read_text(), re.MULTILINE))
    raised = set(re.findall(r'\b(?:Invalid\(|Report\(\s*(?:True|False),)\s*"([A-Z]\w+)"', source))
    assert raised - documented == set()
    assert {reason for reason in documented if f'"{reason}"' not in source} == set()
