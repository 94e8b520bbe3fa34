"""Times the coordinator beside Dask and beside an embedded run, and prints a Markdown table.

    python tests/benchmarks/cluster.py target/release/orchestrator

Everything runs on loopback. All times are wall times, so use a quiet machine with two cores.
"""

import argparse
import json
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cohorts import Cohort
from distributed import Client, LocalCluster, wait
from timing import Bench, Process, duration, figure, header, row

REPOSITORY = Path(__file__).resolve().parents[2]
GRID = [0.001, 0.01, 0.1, 1, 10, 100, 1000, 10000]
FOLDS = 10
# Each outer fold tunes on the other folds, and then refits.
FITS_PER_PERMUTATION = FOLDS * ((FOLDS - 1) * len(GRID) + 1)


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def search(permutations: int) -> str:
    model = f'[model.m]\nmodality = "m0"\nlearner = {{ kind = "svm", c = {GRID} }}\n'
    scheme = f'scheme = "pooled"\nfolds = {FOLDS}\npermutations = {permutations}'
    return f"{model}[evaluation.e]\n{scheme}\n"


def nothing(_: int) -> None:
    return None


def dask_rate(tasks: int) -> float:
    """Two one-thread worker processes, as we have. Dask is spared TLS and a lasting cache."""
    local = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.ERROR,
    )
    with local, Client(local) as client:
        wait(client.map(nothing, range(-200, 0)))
        start = time.monotonic()
        wait(client.map(nothing, range(tasks)))
        return tasks / (time.monotonic() - start)


@contextmanager
def consortium(bench: Bench, cohort: Cohort, workers: int) -> Iterator[tuple[Path, Process]]:
    """The administrator's identity and the coordinator, once the one-thread workers are there."""
    folder = Path(tempfile.mkdtemp(dir=bench.folder.parent))
    admin, member = folder / "hub/admin.identity", folder / "member.identity"
    with ExitStack() as running:
        serve: list[str | Path] = ["--store", admin.parent, "--listen", "127.0.0.1:0"]
        coordinator = Process(folder / "hub.log", bench.binary, "coordinator", *serve)
        running.callback(coordinator.finish, stop=True)
        while "listening on" not in coordinator.log.read_text():
            if coordinator.child.poll() is not None:
                coordinator.finish()
            time.sleep(0.05)
        sites = [f"--site={site}" for site in cohort.site_names]
        token = output(bench.binary, "invite", "--identity", admin, "--compute", *sites)
        output(bench.binary, "join", token, "--identity", member)
        for number in range(workers):
            work: list[str | Path] = [bench.binary, "worker", "--identity", member, "--threads=1"]
            work += ["--store", folder / str(number), "--share=features"]
            work += ["--data", bench.folder / "data"]
            worker = subprocess.Popen([*work, "--log-level=error"])
            running.callback(worker.wait)
            running.callback(worker.terminate)
        deadline = time.monotonic() + 120
        listing: list[str | Path] = [bench.binary, "workers", "--json", "--identity", admin]
        while len(json.loads(output(*listing))) < workers:
            if time.monotonic() > deadline:
                raise TimeoutError("the workers did not connect")
            time.sleep(0.1)
        yield admin, coordinator


def empty_tasks(overhead: Path, scale: float) -> None:
    ours = float(output(overhead, "tls", str(int(200_000 * scale))))
    row("Empty tasks a second, over TLS, two worker processes", figure(ours))
    theirs = dask_rate(int(10_000 * scale))
    row("The same in Dask distributed, without TLS", figure(theirs))
    row("Ours ÷ Dask's", figure(ours / theirs))
    one, two = (float(output(overhead, "embedded", "3000", threads, "1000")) for threads in "12")
    row("Embedded tasks of 1 ms, two threads ÷ one", figure(two / one))


def two_workers(bench: Bench, scale: float) -> None:
    cohort, permutations = Cohort([150, 150], [4005]), int(10_000 * scale)
    embedded = bench.submit(cohort, search(permutations), threads=2).wall
    with consortium(bench, cohort, 2) as (admin, _):
        remote = bench.run("submit", bench.folder / "data/workflow.toml", "--identity", admin).wall
    row(f"{cohort.title}, {permutations:,} permutations, embedded, two threads", duration(embedded))
    row("The same on two one-thread workers", duration(remote))
    row("Workers ÷ embedded", figure(remote / embedded))


def many_workers(bench: Bench, scale: float) -> None:
    cohort, workers = Cohort([30, 30], [4005]), 200
    permutations = int(1e8 * scale / FITS_PER_PERMUTATION) + 1
    workflow = cohort.write(bench.folder / "data", search(permutations))
    with consortium(bench, cohort, workers) as (admin, coordinator):
        wall = bench.run("submit", workflow, "--identity", admin).wall
    fits = permutations * FITS_PER_PERMUTATION
    title = f"{workers} workers, {fits:.2g} fits ({cohort.title}, {permutations:,} permutations)"
    row(title, duration(wall))
    row("The coordinator's peak memory in that", f"{coordinator.finish().peak_megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--overhead", type=Path, help="that example, if it is built already")
    parser.add_argument("--scale", type=float, default=1, help="of the amounts of work")
    options = parser.parse_args()
    os.environ["NO_PROXY"] = "127.0.0.1"
    overhead = options.overhead
    if overhead is None:
        build = ["cargo", "build", "--release", "--quiet", "--workspace", "--example", "overhead"]
        subprocess.run(build, cwd=REPOSITORY, check=True)
        target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
        overhead = target / "release/examples/overhead"

    header("what", "measured")
    empty_tasks(overhead.resolve(), options.scale)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "bench"
        bench = Bench(options.binary.resolve(), folder, False, "", coordinator=False, peers=False)
        two_workers(bench, options.scale)
        many_workers(bench, options.scale)


if __name__ == "__main__":
    main()
