"""Runs the installed commands as a user would."""

import json
import subprocess
import sys
from pathlib import Path


def command_line(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def run(program, *arguments, **options):
    return subprocess.run(command_line(program, *arguments), capture_output=True, text=True, **options)


def run_json(program, *arguments):
    done = run(program, *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(program, *arguments):
    """The one line with which a command refuses."""
    done = run(program, *arguments)
    assert done.returncode == 2, done.stderr
    (line,) = done.stderr.splitlines()
    return line
