"""Builds MicroPython for the emulated board, once, from Debian's source package and the files in port/."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import platformdirs

from specinf_host.errors import UserError

PACKAGES = "qemu-system-arm gcc-arm-none-eabi libnewlib-arm-none-eabi make"
SOURCE = "micropython_1.25.0+ds.orig.tar.xz"
SOURCE_SHA256 = "7b25be99a502f070b2de81dafc08da7051d992325d6e67daa9045a918fffdbea"
PORT = Path(__file__).parent / "port"
APT_HELPER = "/usr/lib/apt/apt-helper"


def firmware_image() -> Path:
    """The firmware for QEMU, built on first use. A `UserError` says what this machine lacks."""
    _require("qemu-system-arm")
    cache = platformdirs.user_cache_path("specinf", ensure_exists=True)
    port = b"".join(path.read_bytes() for path in sorted(PORT.rglob("*")) if path.is_file())
    image = cache / f"emulator-{hashlib.sha256(SOURCE_SHA256.encode() + port).hexdigest()[:12]}.elf"
    if not image.exists():
        _require("arm-none-eabi-gcc")
        _require("make")
        import fcntl  # Windows has none, and has been told by now that it cannot emulate

        with (cache / "emulator.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not image.exists():
                print("Building the emulated board. This happens once, and takes a minute.", file=sys.stderr)
                _build(_source(cache / SOURCE), image)
    return image


def _require(program: str) -> None:
    if sys.platform != "linux" or not shutil.which(program):
        raise UserError(f"the emulated board needs Linux and {program}: sudo apt-get install {PACKAGES}")


def _source(archive: Path) -> Path:
    for address in [] if _is_source(archive) else _source_addresses():
        subprocess.run([APT_HELPER, "download-file", address, archive], capture_output=True, check=False)
        if _is_source(archive):
            break
    if not _is_source(archive):
        raise UserError(
            f"apt's mirrors did not give {SOURCE}: get it from Debian 13's micropython package, "
            f"and put it in {archive.parent}"
        )
    return archive


def _is_source(archive: Path) -> bool:
    return archive.is_file() and hashlib.sha256(archive.read_bytes()).hexdigest() == SOURCE_SHA256


def _source_addresses() -> list[str]:
    """A mirror's pool holds every current release's files: Debian's under main, Ubuntu's under universe."""
    if not shutil.which(APT_HELPER):
        return []
    system = platform.freedesktop_os_release()
    release = system.get("UBUNTU_CODENAME") or system.get("VERSION_CODENAME")
    component = "universe" if "UBUNTU_CODENAME" in system else "main"
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", f"Release: {release}"]
    mirrors = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return [f"{mirror}pool/{component}/m/micropython/{SOURCE}" for mirror in dict.fromkeys(mirrors)]


def _build(archive: Path, image: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive) as source:
        source.extraction_filter = getattr(tarfile, "tar_filter", None)  # Debian 12's Python has none
        source.extractall(scratch)
        (tree,) = Path(scratch).iterdir()
        port = shutil.copytree(PORT, tree / "ports" / "specinf")
        make = ["make", "--silent", f"--jobs={os.cpu_count()}", f"PYTHON={sys.executable}"]
        built = subprocess.run(make, cwd=port, capture_output=True, text=True, check=False)
        if built.returncode:
            log = image.with_suffix(".log")
            log.write_text(built.stdout + built.stderr)
            raise UserError(f"the emulated board did not build (see {log}): it needs {PACKAGES}")
        Path(shutil.copy(port / "build" / "firmware.elf", image.with_suffix(".part"))).replace(image)
