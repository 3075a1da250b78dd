#!/usr/bin/env python3
"""Runs a page's sh blocks in order, in one bash in the current folder, and checks the output that it shows.

Each text block must be in the output of the sh block before it. Blank lines and the widths of columns do not
count, figures that vary match any of their kind, and a line "..." stands for any number of lines.
"""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

MARKER = "--- check_tutorial: next block ---\n"
DURATION = r"(?:\d+[dhms])+"
# What the page may show, and what may be printed in its place. Whole numbers, such as of pods, must be exact.
FIGURES = {
    r"\d{4}-\d\d-\d\dT[\d:]{8}Z": r"\S+Z",
    rf"\b{DURATION} ago\b": rf"(?:{DURATION} ago|now)",
    rf"\b{DURATION}\b": DURATION,
    r"127\.0\.0\.1:\d+": r"127\.0\.0\.1:\d+",
    r"\d+\.\d+": r"[\d.]+",
}


@dataclass
class Block:
    line: int
    commands: str
    shown: list[str] = field(default_factory=list)


def read_blocks(page: str) -> list[Block]:
    blocks: list[Block] = []
    for fence in re.finditer(r"^```(sh|text)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
        if fence[1] == "sh":
            blocks.append(Block(page.count("\n", 0, fence.start()) + 1, fence[2]))
        elif blocks:
            blocks[-1].shown += ["...", *tidy_lines(fence[2])]
    return blocks


def tidy_lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def pattern(line: str) -> str:
    """Returns the regular expression for one line that the page shows."""
    if line == "...":
        return r"(?:.*\n)*?"
    parts = re.split(f"({'|'.join(FIGURES)})", line)
    for at, part in enumerate(parts):
        wildcards = (printed for shown, printed in FIGURES.items() if re.fullmatch(shown, part))
        parts[at] = next(wildcards, re.escape(part))
    return "".join(parts) + r"\n"


def first_missing(shown: list[str], output: str) -> str:
    """Returns the first line that the output does not have in its place, or an empty string."""
    printed = "".join(f"{line}\n" for line in tidy_lines(output))
    so_far = ""
    for line in shown:
        so_far += pattern(line)
        if not re.match(so_far, printed):
            return line
    return ""


def run(blocks: list[Block], seconds: float) -> tuple[list[str], str]:
    """Returns the output of each block that began, and how the last of them failed, if it did."""
    with tempfile.TemporaryDirectory() as folder:
        script, log = Path(folder, "script.sh"), Path(folder, "output")
        script.write_text("".join(f"printf %s '{MARKER}'\n{block.commands}" for block in blocks), "utf-8")
        # A file and not a pipe, which the programs in the background would keep open.
        with log.open("w") as output:
            bash = subprocess.Popen(
                ["bash", "-euo", "pipefail", str(script)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, "TMPDIR": folder, "KUBECACHEDIR": f"{folder}/kubectl"},
                start_new_session=True,
            )
        try:
            status = bash.wait(seconds)
            failure = f"a command exited with {status}" if status else ""
        except subprocess.TimeoutExpired:
            failure = f"it was still running at the time limit of {seconds:g} s"
        finally:
            # The cluster's programs die with thorq-local, which is in this group.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
            bash.wait()
        outputs = log.read_text("utf-8", "replace").split(MARKER)[1:]
    if not failure and len(outputs) < len(blocks):
        failure = "it ended the shell"
    return outputs, failure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--timeout", type=float, default=600, help="in seconds, for all blocks together")
    args = parser.parse_args()
    # So that the shell's process group is ended then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    blocks = read_blocks(args.page.read_text("utf-8"))
    if not blocks:
        sys.exit(f"{args.page} has no sh block")
    outputs, failure = run(blocks, args.timeout)
    for number, (block, output) in enumerate(zip(blocks, outputs), start=1):
        if failure and number == len(outputs):
            problem = failure
        elif missing := first_missing(block.shown, output):
            problem = f"it did not print: {missing}"
        else:
            continue
        where = f"{args.page}:{block.line}: block {number}"
        sys.exit(f"{where}: {problem}\n\n{block.commands}\nIts output:\n{output}")
    print(f"{args.page}: all {len(blocks)} blocks work as shown")


if __name__ == "__main__":
    main()
