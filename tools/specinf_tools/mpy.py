"""Compiles Python source to the .mpy files that a node imports."""

import functools
import importlib.resources
import subprocess

import mpy_cross

# One file serves every Cortex-M4, M7, M33 and M55.
ARCHITECTURE = "armv7m"
# These never run on a node as part of the package.
_NOT_MODULES = {"interfaces.py", "main.py"}


@functools.lru_cache(maxsize=64)
def cross_compile(source: str, name: str) -> bytes:
    """`name` is the file that tracebacks on the node will show."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    compiler = mpy_cross.run(f"-march={ARCHITECTURE}", "-s", name, "-", **pipes)
    compiled, complaint = compiler.communicate(source.encode())
    if compiler.returncode:
        raise SyntaxError(f"MicroPython cannot compile {name}: {complaint.decode()}")
    return compiled


def compile_sources(sources: dict[str, str]) -> dict[str, bytes]:
    """From sources by their paths, such as pkg/module.py, to .mpy files by theirs."""
    return {path.removesuffix(".py") + ".mpy": cross_compile(text, path) for path, text in sources.items()}


def package_sources(package: str) -> dict[str, str]:
    """The sources of a package's modules, by their paths on a node."""
    return {
        f"{package}/{file.name}": file.read_text(encoding="utf-8")
        for file in sorted(importlib.resources.files(package).iterdir(), key=lambda file: file.name)
        if file.name.endswith(".py") and file.name not in _NOT_MODULES
    }
