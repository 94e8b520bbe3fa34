"""Times one study with sites that share features, and with sites that share only aggregates.

    python tests/benchmarks/aggregates.py target/release/orchestrator

Everything runs on loopback. Each site has a one-thread worker, and there is one that computes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from cohorts import Cohort
from timing import Process, duration, figure, header, row

BLOCKS = """
[model.m]
modality = "m0"
steps = [{ kind = "standardize" }]
learner = { kind = "svm" }
[evaluation.transfer]
scheme = "transfer"
permutations = 200
[evaluation.unseen]
scheme = "leave-one-site-out"
permutations = 200
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def sent(store: Path) -> int:
    """The bytes of all outputs in a site's log."""
    lines = [line for log in (store / "sent").iterdir() for line in log.read_text().splitlines()]
    return sum(part["bytes"] for line in lines for part in json.loads(line).get("outputs", []))


def study(
    binary: Path, workflow: Path, sites: list[str], share: str, *options: str
) -> tuple[float, list[int]]:
    """The wall time from empty stores, and the bytes that left each site."""
    folder = Path(tempfile.mkdtemp(dir=workflow.parent.parent))
    admin = folder / "hub/admin.identity"
    with ExitStack() as running:
        serve: list[str | Path] = ["--store", admin.parent, "--listen", "127.0.0.1:0"]
        coordinator = Process(folder / "hub.log", binary, "coordinator", *serve)
        running.callback(coordinator.finish, stop=True)
        while "listening on" not in coordinator.log.read_text():
            if coordinator.child.poll() is not None:
                coordinator.finish()
            time.sleep(0.05)
        for name in [*sites, "compute"]:
            grant = f"--site={name}" if name in sites else "--compute"
            identity = ["--identity", str(folder / f"{name}.identity")]
            output(binary, "join", output(binary, "invite", "--identity", admin, grant), *identity)
            data = (
                [f"--data={workflow.parent}", f"--share={share}", *options] if name in sites else []
            )
            work = ["worker", *identity, f"--store={folder / name}", "--threads=1", *data]
            running.callback(Process(folder / f"{name}.log", binary, *work).finish, stop=True)
        submit: list[str | Path] = ["submit", workflow, "--out", folder / "results"]
        wall = Process(folder / "run.log", binary, *submit, "--identity", admin).finish().wall
    return wall, [sent(folder / site) for site in sites]


def main() -> None:
    os.environ["NO_PROXY"] = "127.0.0.1"
    header("transfer and leave-one-site-out", "`--share`", "wall time", "kB sent by a site")
    for cohort in (Cohort([45] * 9, [6670]), Cohort([150] * 3, [50_000])):
        with tempfile.TemporaryDirectory() as scratch:
            workflow = cohort.write(Path(scratch) / "data", BLOCKS)
            for share in ("features", "aggregates"):
                wall, sizes = study(Path(sys.argv[1]).resolve(), workflow, cohort.site_names, share)
                title = f"{cohort.title}, {len(cohort.sizes)} sites"
                row(title, share, duration(wall), figure(max(sizes) / 1000))


if __name__ == "__main__":
    main()
