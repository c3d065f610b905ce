import subprocess
import sys

import pytest
from PIL import Image

from support.commands import refusal, run

HEAVY = {"ai_edge_litert", "matplotlib", "pandas", "scipy", "tensorflow"}
HELP_FOR_EVERY_VERB = """
import sys, click
from {package}.commands import main

def visit(command):
    context = click.Context(command)
    assert command.help and command.get_help(context)
    for name in command.list_commands(context) if isinstance(command, click.Group) else []:
        visit(command.get_command(context, name))

visit(main.__self__)
print(*sys.modules)
"""


@pytest.mark.parametrize("package", ["specinf_host", "specinf_tools"])
def test_every_verb_has_help_that_loads_nothing_heavy(package):
    code = HELP_FOR_EVERY_VERB.format(package=package)
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not HEAVY & set(modules)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["specinf-host", "lisen"], "lisen"),
        (["specinf-host", "replay", "--model", "nothing"], "no model at nothing"),
        (["specinf-tools", "classify"], "PATH"),
        (["specinf-tools", "train", "photographs", "-o", "garden", "--epochs", "nan"], "nan is not a number"),
        (["specinf-tools", "classify", "nothing.png"], "nothing.png does not exist"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause):
    assert cause in refusal(*arguments)


def test_any_name_can_be_printed_in_any_locale(tmp_path):
    Image.new("RGB", (32, 32), "grey").save(tmp_path / "猫.png")
    done = run("specinf-tools", "classify", tmp_path, env={"PYTHONIOENCODING": "cp1252"}, encoding="utf-8")
    assert "猫.png" in done.stdout


def test_a_missing_extra_is_named(tmp_path):
    (tmp_path / "av.py").write_text("raise ModuleNotFoundError(name='av')")
    (tmp_path / "a.mp4").touch()
    done = run("specinf-tools", "classify", tmp_path / "a.mp4", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 2 and "[video]" in done.stderr
