"""The manual's examples run, its commands exist and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from specinf_host.commands import main as host
from specinf_host.model import SHIPPED
from specinf_tools.commands import main as tools
from support.emulator import need_emulator

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("models/**/*.md")])
PROGRAMS = {"specinf-host": host.__self__, "specinf-tools": tools.__self__}
# Other tests give these a board, or are themselves started by them.
NEEDS_MORE = re.compile(r"/dev/|ble://|\b(sudo|make|pip|flash|doctor|int8_graph|OpenMvBoard|SPECINF_DATA)\b")


def examples(page):
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in blocks if not NEEDS_MORE.search(code)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def by_name(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@by_name([page for page in PAGES if examples(page)])
def test_the_examples_run_as_written(page, tmp_path):
    (tmp_path / "models").symlink_to(ROOT / "models")
    (tmp_path / "photographs").symlink_to(SHIPPED / "demo" / "photographs")
    (tmp_path / "site.csv").write_text("time (h),light (W/m2)\n0,500\n1,600\n2,400\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in examples(page):
        if "Emulator" in code:
            need_emulator()
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True)
        assert done.returncode == 0, f"{code}\n{done.stderr.decode()}"


@by_name(PAGES)
def test_every_verb_and_option_exists(page):
    for line in re.findall(
        r"(?:^ *|`)(specinf-(?:host|tools) [^`#\n]+)", page.read_text("utf-8"), re.MULTILINE
    ):
        program, *words = shlex.split(line)
        command = PROGRAMS[program]
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {option for parameter in command.params for option in parameter.opts} | {"--help"}
        assert {word for word in words if re.match(r"--?[a-z]", word)} <= known, line


@by_name(PAGES)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
