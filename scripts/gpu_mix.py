#!/usr/bin/env python3
"""Replays a synthetic mix of GPU jobs with and without racks, and prints the table in docs/administrators/topology.md."""

import argparse
import csv
import json
import math
import random
import statistics
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

NODES, NODES_IN_RACK, GPUS_IN_NODE = 64, 8, 8
GPU = "nvidia.com/gpu"
# How many jobs of a hundred have each number of GPUs.
SIZES = {1: 45, 2: 12, 4: 12, 8: 14, 16: 7, 32: 5, 64: 3, 128: 1.5, 256: 0.5}
SIZE_CLASSES = [(1, 8), (16, 32), (64, 64), (128, 256)]


@dataclass(frozen=True)
class Job:
    submit: int
    runtime: int
    walltime: int
    gpus: int

    @property
    def pods(self) -> int:
        return math.ceil(self.gpus / GPUS_IN_NODE)


@dataclass(frozen=True)
class Case:
    name: str
    has_topology: bool
    has_within: bool


CASES = [
    Case("no topology", False, False),
    Case("topology", True, False),
    Case("`within` a rack", True, True),
]


def make_jobs(count: int, load: float, seed: int) -> list[Job]:
    """Runtimes are log-normal around an hour, and walltimes up to three times too long."""
    chance = random.Random(seed)
    sizes = chance.choices(list(SIZES), list(SIZES.values()), k=count)
    runtimes = [round(min(max(chance.lognormvariate(math.log(3600), 1.2), 60), 86400)) for _ in sizes]
    work = sum(gpus * runtime for gpus, runtime in zip(sizes, runtimes))
    submits = sorted(chance.uniform(0, work / (NODES * GPUS_IN_NODE * load)) for _ in sizes)
    return [
        Job(round(submit), runtime, round(runtime * chance.uniform(1, 3)), gpus)
        for submit, runtime, gpus in zip(submits, runtimes, sizes)
    ]


def rack_of(node: int) -> int:
    return node // NODES_IN_RACK


def manifests(case: Case) -> str:
    """The nodes' names follow their racks, which favours the case with no topology."""
    nodes = [
        {
            "kind": "Node",
            "metadata": {"name": f"{node:02}", "labels": {"rack": str(rack_of(node))}},
            "status": {"allocatable": {"cpu": 96, GPU: GPUS_IN_NODE}},
        }
        for node in range(NODES)
    ]
    topology = ["rack"] if case.has_topology else []
    pool = {"kind": "WorkerPool", "metadata": {"name": "default"}, "spec": {"topology": topology}}
    return json.dumps({"items": [pool, *nodes]})


def trace_row(number: int, job: Job, case: Case) -> str:
    gpus = job.gpus // job.pods
    row = {
        "id": number,
        "submit": job.submit,
        "runtime": job.runtime,
        "walltime": job.walltime,
        "pods": job.pods,
    }
    within = "rack" if case.has_within and 1 < job.pods <= NODES_IN_RACK else None
    return json.dumps({**row, "requests": {"cpu": 8 * gpus, GPU: gpus}, "within": within})


def replay(thorq: str, policy: str, jobs: list[Job], case: Case) -> list[float]:
    """GPU utilisation in percent, mean waits in hours by size, and the mean racks of small and of large gangs."""
    with tempfile.TemporaryDirectory() as folder:
        trace, site, placements = (Path(folder, name) for name in ["trace", "site", "placements"])
        trace.write_text("\n".join(trace_row(number, job, case) for number, job in enumerate(jobs)))
        site.write_text(manifests(case))
        command = [thorq, "replay", str(trace), "--manifests", str(site), "--placements", str(placements)]
        report = json.loads(subprocess.check_output([*command, "--policy", policy, "-o", "json"]))
        rows = list(csv.DictReader(placements.read_text().splitlines()))
    waits: dict[int, float] = {}
    racks: dict[int, set[int]] = defaultdict(set)
    for row in rows:
        number = int(row["job_id"])
        waits[number] = (int(row["start_ts"]) - jobs[number].submit) / 3600
        racks[number].add(rack_of(int(row["node"])))

    def of_size(least: int, most: int) -> list[int]:
        return [number for number, job in enumerate(jobs) if least <= job.gpus <= most]

    return [
        100 * report[0]["result"]["metrics"]["utilization_gpu"],
        *(statistics.mean(waits[number] for number in of_size(*sizes)) for sizes in SIZE_CLASSES),
        *(
            statistics.mean(len(racks[number]) for number in of_size(*sizes))
            for sizes in [(16, 64), (128, 256)]
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("thorq", help="the thorq program")
    parser.add_argument("--policy", default="EASY_BACKFILL")
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--seeds", type=int, default=5, help="how many traces are averaged")
    args = parser.parse_args()
    print("| load | case | GPUs used, % | wait, 1-8 | 16-32 | 64 | 128-256 | racks, 16-64 | 128-256 |")
    print("|---" * 9 + "|")
    for load in [0.85, 1.1]:
        traces = [make_jobs(args.jobs, load, seed) for seed in range(args.seeds)]
        for case in CASES:
            runs = [replay(args.thorq, args.policy, jobs, case) for jobs in traces]
            means = [f"{statistics.mean(column):.1f}" for column in zip(*runs)]
            print(f"| {load:.0%} | {case.name} | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
