"""Exports every recording below a folder to one Parquet data set, on Spark's executors.

    spark-submit --master spark://HOST:7077 fleet/export.py --ship ferf-x86_64 RECORDINGS DATASET

Both folders must have the same path on every node. Running it again adds only what is new.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Iterator, NamedTuple

EXPORTED, PRESENT, SKIPPED = "exported", "already there", "skipped"


class Outcome(NamedTuple):
    recording: str
    status: str
    message: str


def recordings_in(folder: Path) -> Iterator[Path]:
    """Bundles and recordings, in either shape. Hidden names are passed over, since copies in progress have them."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if (path / "data").is_file() or (path.is_file() and path.name.endswith((".tar.zst", ".data"))):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from recordings_in(path)


def export_one(ferf: str, recording: str, dataset: str, options: list[str], timeout: float) -> Outcome:
    """ferf publishes a recording whole or not at all, and never twice, so Spark may retry this at will."""
    command = [ferf, "export", "--trust", "--format", "parquet", *options, "-i", recording, dataset]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace") as process:
        try:
            message = process.communicate(timeout=timeout)[1].strip()
        except subprocess.TimeoutExpired:
            # On this signal ferf deletes what it has written.
            process.terminate()
            return Outcome(recording, SKIPPED, f"it took more than {timeout:g} s; pass a longer --timeout")
    if process.returncode == 0:
        return Outcome(recording, EXPORTED, message)
    if "has this recording already" in message:
        return Outcome(recording, PRESENT, "")
    return Outcome(recording, SKIPPED, message or f"ferf ended with status {process.returncode}")


def report(outcomes: list[Outcome]) -> int:
    """Prints each problem and the counts, and returns the exit status."""
    for recording, status, message in outcomes:
        if message:
            print(f"{status} {recording}: " + message.replace("\n", "\n  "))
    counts = Counter(outcome.status for outcome in outcomes)
    print(", ".join(f"{counts[status]} {status}" for status in (EXPORTED, PRESENT, SKIPPED)))
    return int(counts[SKIPPED] == len(outcomes))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ship", metavar="FILE", help="send this ferf to the executors (default: the one on PATH)")
    parser.add_argument("--timeout", type=float, default=3600, help="seconds for one recording (default: 3600)")
    parser.add_argument("recordings", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for `ferf export`, such as --no-inline")
    arguments = parser.parse_args()
    if not arguments.recordings.is_dir():
        parser.error(f"{arguments.recordings} is not a folder")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    recordings = [str(path) for path in recordings_in(arguments.recordings.resolve())]
    if not recordings:
        sys.exit(f"{arguments.recordings} has no bundle, and no file that ends in .data or .tar.zst")
    arguments.dataset.mkdir(parents=True, exist_ok=True)
    dataset, timeout = str(arguments.dataset.resolve()), arguments.timeout

    from pyspark import SparkContext, SparkFiles

    with SparkContext(appName="ferf export") as spark:
        options = ["--jobs", spark.getConf().get("spark.task.cpus", "1"), *arguments.options]
        shipped = arguments.ship and os.path.basename(arguments.ship)
        if shipped:
            spark.addFile(os.path.abspath(arguments.ship))

        def export(recording: str) -> Outcome:
            # ferf would make the folder, and the rows would stay on this node.
            if not os.path.isdir(dataset):
                raise FileNotFoundError(f"an executor has no {dataset}; put it on storage that all nodes share")
            return export_one(SparkFiles.get(shipped) if shipped else "ferf", recording, dataset, options, timeout)

        # Recordings differ greatly in size, so tasks are small.
        tasks = min(len(recordings), 16 * spark.defaultParallelism)
        return report(spark.parallelize(recordings, tasks).map(export).collect())


if __name__ == "__main__":
    sys.exit(main())
