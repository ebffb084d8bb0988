"""Tests the job and the queries on recordings of two builds of a program, against `ferf report`.

python3 fleet/check.py FERF 200            # on a Spark master and two workers, which it starts
python3 fleet/check.py FERF 6 --no-spark   # the same steps in this process, with DuckDB alone
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

import export

HERE = Path(__file__).resolve().parent
LOOPBACK = "127.0.0.1"
# Page faults are counted exactly, however busy the machine. The new build's `parse` causes more of them.
PROGRAM = """
static volatile char memory[4000][4096];
void parse(void) { for (int page = 0; page < PARSED; page++) memory[page][0] = 1; }
void draw(void) { for (int page = 3000; page < 3600; page++) memory[page][0] = 1; }
int main(void) { parse(); draw(); return 0; }
"""
BUILDS = {"0123abcd" * 5: 100, "4567cdef" * 5: 400}


def run(*command: object) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr[-4000:]}")
    return done.stdout


def record(ferf: Path, folder: Path, count: int) -> list[Path]:
    """Makes bundles in both shapes, and two damaged ones. The programs are deleted, so names come from bundles."""
    bundles = []
    for number in range(count):
        build, pages = list(BUILDS.items())[number % 2]
        program, bundle = folder / build / "app", folder / "recordings" / f"host{number % 4}" / f"run{number}"
        if not program.exists():
            program.parent.mkdir()
            (folder / "app.c").write_text(PROGRAM)
            run("cc", f"-DPARSED={pages}", f"-Wl,--build-id=0x{build}", "-static", "-o", program, folder / "app.c")
        bundle.parent.mkdir(parents=True, exist_ok=True)
        run(ferf, "record", "--bundle", "-N", "-e", "page-faults:u", "-c", "1", "-g", "-o", bundle, program)
        if number % 3 == 0:
            run(ferf, "archive", "-o", bundle.with_suffix(".tar.zst"), bundle)
            shutil.rmtree(bundle)
            bundle = bundle.with_suffix(".tar.zst")
        bundles.append(bundle)
    for build in BUILDS:
        shutil.rmtree(folder / build)
    (folder / "recordings" / "cut.tar.zst").write_bytes(bundles[0].read_bytes()[:2000])
    (folder / "recordings" / "noise.data").write_bytes(bytes(range(256)))
    return bundles


def reported(ferf: Path, bundles: list[Path]) -> Counter[tuple[str, str]]:
    """The sums of the samples and periods that `ferf report` gives to each function."""
    totals: Counter[tuple[str, str]] = Counter()
    for bundle in bundles:
        options = "--stdio -q --no-children --no-inline -g none -F sample,period,sym -s sym"
        for line in run(ferf, "report", *options.split(), "-i", bundle).split("\n"):
            if line.strip():
                samples, period, _, name = line.split()
                name = "unknown" if name.startswith("0") else name
                totals.update({(name, "samples"): int(samples), (name, "period"): int(period)})
    return totals


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[list[object]]:
    """Runs a master and two workers on the loopback address, and gives the start of a `spark-submit` command."""
    import pyspark

    tools, port, page = Path(pyspark.__file__).parent / "bin", free_port(), free_port()
    os.environ.update(SPARK_HOME=str(tools.parent), SPARK_LOCAL_IP=LOOPBACK, PYSPARK_PYTHON=sys.executable)
    url = f"spark://{LOOPBACK}:{port}"
    roles = [f"master.Master --port {port} --webui-port {page}"]
    roles += [f"worker.Worker --webui-port 0 --cores 1 --memory 1g --work-dir {folder}/work{n} {url}" for n in (1, 2)]

    def workers() -> list[Any]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError, ValueError), opener.open(f"http://{LOOPBACK}:{page}/json/") as reply:
            return list(json.load(reply)["workers"])
        return []

    with contextlib.ExitStack() as stack:
        for role in roles:
            name, *options = role.split()
            command = [str(tools / "spark-class"), f"org.apache.spark.deploy.{name}", "--host", LOOPBACK, *options]
            quiet = subprocess.DEVNULL
            server = stack.enter_context(subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True))
            stack.callback(os.killpg, server.pid, signal.SIGTERM)
        deadline = time.monotonic() + 300
        while len(workers()) < 2:
            assert time.monotonic() < deadline, "the workers did not join the master"
            time.sleep(0.5)
        settings = [
            "scheduler.minRegisteredResourcesRatio=1",
            "cores.max=2",
            "sql.shuffle.partitions=2",
            "ui.enabled=false",
        ]
        yield [tools / "spark-submit", "--master", url, *(f"--conf=spark.{setting}" for setting in settings)]
        for number in (1, 2):
            logs = "".join(log.read_text() for log in folder.glob(f"work{number}/*/*/stderr"))
            assert "Finished task" in logs, f"worker {number} ran no task"


def check(ferf: Path, folder: Path, count: int, with_spark: bool) -> None:
    bundles, recordings, dataset = record(ferf, folder, count), folder / "recordings", folder / "dataset"
    expected = reported(ferf, bundles)
    assert expected["parse", "samples"] > 50 * count, expected

    with contextlib.ExitStack() as stack:
        submit = stack.enter_context(cluster(folder)) if with_spark else []

        def export_all() -> str:
            if with_spark:
                return run(*submit, HERE / "export.py", "--ship", ferf, recordings, dataset)
            paths = export.recordings_in(recordings)
            with contextlib.redirect_stdout(io.StringIO()) as text:
                export.report([export.export_one(str(ferf), str(path), str(dataset), [], 300) for path in paths])
            return text.getvalue()

        for counts in (f"{count} exported, 0 already there", f"0 exported, {count} already there"):
            text = export_all()
            print(text, end="")
            assert f"{counts}, 2 skipped\n" in text
            assert re.findall(r"^skipped \S*/(\S*):", text, re.MULTILINE) == ["cut.tar.zst", "noise.data"]

        engines: dict[str, list[object]] = {"DuckDB": [sys.executable, HERE / "query.py"]}
        if with_spark:
            engines["Spark"] = [*submit, HERE / "query.py", "--spark"]
        for engine, query in engines.items():
            totals: Counter[tuple[str, str]] = Counter()
            for line in run(*query, "--limit=0", dataset, "top").splitlines():
                if line.startswith("page-faults"):
                    _, _, samples, period, _, _, name = line.split("\t")
                    totals.update({(name, "samples"): int(samples), (name, "period"): int(period)})
            assert totals == expected, f"{engine}: {totals - expected} too many, {expected - totals} too few"
            grown = run(*query, "--limit=1", dataset, "growth", *(build[:8] for build in BUILDS))
            assert re.search(r"^page-faults\S*\t[\d.]+\t.*\tparse$", grown, re.MULTILINE), grown
            whole = sum(amount for (_, kind), amount in totals.items() if kind == "samples")
            print(f"{engine}: {whole} samples in {len(totals) // 2} functions, as `ferf report` has them")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ferf", type=Path)
    parser.add_argument("recordings", type=int)
    parser.add_argument("--no-spark", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        check(arguments.ferf.resolve(), Path(folder), arguments.recordings, not arguments.no_spark)


if __name__ == "__main__":
    main()
