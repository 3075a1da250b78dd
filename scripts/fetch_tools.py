#!/usr/bin/env python3
"""Fetches pinned programs from conda-forge into the user's cache, and prints their folder.

It uses micromamba if that is on the PATH, and otherwise py-rattler, which it gets with pip.
"""

from __future__ import annotations

import argparse
import asyncio
import fcntl
import hashlib
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHANNEL = "conda-forge"
RATTLER = "py-rattler==0.30.0"
KUBERNETES = os.environ.get("THORQ_KUBERNETES", "1.34.3")
HELM = os.environ.get("THORQ_HELM", "3.19.0")
SETS: dict[str, list[str]] = {
    "control-plane": [
        f"kubernetes-server=={KUBERNETES}",
        f"kubernetes-client=={KUBERNETES}",
        f"kubernetes-helm=={HELM}",
        "etcd==3.4.16",
    ],
    "node": [f"kubernetes-node=={KUBERNETES}"],
    "postgres": ["postgresql==18.6"],
    "wasm": ["rust==1.96.0", "rust-std-wasm32-unknown-unknown==1.96.0"],
    # Even headless, Firefox links to these libraries, and its package does not ask for them.
    "browser": ["firefox==157.0", "geckodriver==0.37.1", "gtk3=3.24", "alsa-lib=1.2", "dbus=1"],
    # Other projects' real programs, which the tests of workloads run.
    "clients": ["pyspark==4.1.2", "openjdk==21.0.10", "python=3.11", "pip"],
    "linters": [
        "ruff==0.15.9",
        "mypy==1.19.1",
        "shellcheck==0.11.0",
        "cargo-deny==0.19.0",
        "biome==2.4.10",
        "typescript==5.9.3",
    ],
}
# What a set needs that conda-forge lacks. The set's own pip gets these from PyPI.
WHEELS: dict[str, list[str]] = {
    "clients": ["dask-kubernetes==2026.3.0", "dask==2026.11.0", "kopf==1.45.2", "kr8s==0.20.15"],
}


def run(*command: str | Path) -> None:
    """Runs a command, keeping standard output for the result."""
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)


def get_rattler(cache: Path) -> Path:
    """Returns a folder from which rattler can be imported."""
    folder = cache / f"{RATTLER}-{sys.implementation.cache_tag}"
    if not folder.exists():
        python = Path(sys.executable)
        if subprocess.run([python, "-m", "pip", "--version"], capture_output=True, check=False).returncode:
            run(python, "-m", "venv", cache / "venv")
            python = cache / "venv" / "bin" / "python"
        staged = cache / "staged"
        shutil.rmtree(staged, ignore_errors=True)
        run(python, "-m", "pip", "install", "--quiet", "--target", staged, RATTLER)
        staged.rename(folder)
    return folder


async def install_with_rattler(specs: list[str], prefix: Path, cache: Path) -> None:
    sys.path.insert(0, str(get_rattler(cache)))
    rattler = importlib.import_module("rattler")
    records = await rattler.solve([CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def fetch(name: str, cache: Path) -> Path:
    specs, wheels = SETS[name], WHEELS.get(name, [])
    prefix = cache / f"{name}-{hashlib.sha256(' '.join(specs + wheels).encode()).hexdigest()[:12]}"
    complete = prefix / ".complete"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {', '.join(specs + wheels)} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            if shutil.which("micromamba"):
                places = ["--root-prefix", str(cache / "mamba"), "--prefix", str(prefix)]
                run("micromamba", "create", "-yq", *places, "--override-channels", "-c", CHANNEL, *specs)
            else:
                asyncio.run(install_with_rattler(specs, prefix, cache))
            if wheels:
                run(prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *wheels)
            complete.touch()
    return prefix / "bin"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    name = parser.parse_args().set
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thorq"
    try:
        print(fetch(name, cache))
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot fetch the {name} programs, which needs micromamba, pip or venv: {error}")


if __name__ == "__main__":
    main()
