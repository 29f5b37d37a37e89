"""The manual's examples and figures are true."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mergescope import limits
from mergescope.cli import SUBCOMMANDS

ROOT = Path(__file__).parents[1]
UNITS = {"": 1, "s": 1, "MiB": 1 << 20, "GiB": 1 << 30}


def page(name):
    return (ROOT / "docs" / name).read_text("utf-8")


def test_the_librarys_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    result = doctest.testfile("docs/library.md", module_relative=False, encoding="utf-8", optionflags=doctest.ELLIPSIS)
    assert result.attempted > 20
    assert not result.failed


@pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
def test_the_commands_examples():
    examples = re.findall(r"```console\n\$ (.*?)\n(.*?)\n```", page("command.md"), re.DOTALL)
    assert examples
    for line, shown in examples:
        script = f'mergescope() {{ "{sys.executable}" -m mergescope "$@"; }}; {line}'
        assert subprocess.check_output(["sh", "-c", script], cwd=ROOT, encoding="utf-8").rstrip("\n") == shown


def test_every_subcommand_is_listed():
    assert set(re.findall(r"^\| `(\w+) [A-Z]", page("command.md"), re.MULTILINE)) == set(SUBCOMMANDS)


def test_every_limit_is_stated():
    rows = re.findall(r"\| ([\d,]+) ?(\w*) \| `(\w+)` \|", page("limits.md"))
    stated = {name: int(number.replace(",", "")) * UNITS[unit] for number, unit, name in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", path.read_text("utf-8")):
            target = path.parent / file if file else path
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append((path.name, file, anchor))
    assert broken == []


def anchors_in(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
