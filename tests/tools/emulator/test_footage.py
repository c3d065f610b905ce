"""`emulate --footage`."""

import subprocess

from specinf_host.model import SHIPPED
from support.commands import command_line, refusal
from support.emulator import need_emulator
from support.hosts import host, json_lines, of_kind

LAWN = SHIPPED / "demo" / "lawn"


def test_a_visit_that_lasts_to_the_end_of_the_footage_ends_with_it():
    need_emulator()
    command = command_line(
        "specinf-tools", "emulate", "--model", "visitors", "--footage", LAWN, "--period", 0.1
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as emulate:
        try:
            port = emulate.stdout.readline().strip()
            lines = json_lines(host("listen", port, "--count", 1, "--hold", 2, "--json").stdout)
        finally:
            emulate.terminate()
        advice = emulate.stderr.read()
    assert of_kind("leave", lines) and not of_kind("log", lines)
    assert "specinf-host listen" in advice and "--model" not in advice and "plays the footage once" in advice


def test_footage_needs_a_model_that_watches():
    assert "--model visitors" in refusal("specinf-tools", "emulate", "--model", "cifar10", "--footage", LAWN)
