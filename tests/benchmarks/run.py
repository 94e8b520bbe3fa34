"""Times `orchestrator submit` beside its peers, and prints a Markdown table for each group.

    python tests/benchmarks/run.py target/release/orchestrator [GROUP ...] [--full] [--only WORD]

docs/performance.md describes the method.
"""

import os

# Before NumPy loads, so that every peer runs on one thread as we do.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import campaigns
import covariates
import large
import models
import real
import target_learners
from timing import Bench

GROUPS: dict[str, Callable[[Bench], None]] = {
    "real": real.real,
    "accuracy": real.accuracy,
    "starter": large.starter,
    "biobank": large.biobank,
    "tall": large.tall,
    "nulls": large.nulls,
    "svm": models.svm,
    "learners": models.learners,
    "targets": target_learners.target_learners,
    "steps": models.steps,
    "covariates": covariates.covariates,
    "fusion": models.fusion,
    "schemes": models.schemes,
    "lei": campaigns.lei,
    "zhu": campaigns.zhu,
    "tangent": campaigns.tangent,
    "product": campaigns.product,
    "scale": campaigns.scale,
    "threads": campaigns.threads,
    "cached": campaigns.cached,
    "demos": campaigns.demos,
}
# Benchmarks that are programs of their own, beside this one.
SCRIPTS = ["images", "surfaces", "effects", "cluster", "aggregates"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*GROUPS, *SCRIPTS]
    parser.add_argument("binary", type=Path)
    parser.add_argument("groups", nargs="*", help=f"{', '.join(names)}; by default all")
    parser.add_argument("--full", action="store_true", help="the published sizes; takes hours")
    parser.add_argument("--only", default="", help="only the rows whose title holds this")
    parser.add_argument("--coordinator", action="store_true", help="submit over loopback gRPC")
    parser.add_argument("--no-peers", action="store_true", help="time only ourselves")
    parser.add_argument("--keep", type=Path, help="leave the inputs here, for profiling")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(names):
        parser.error(f"no group is called {', '.join(sorted(unknown))}")
    # A peer that stops at its iteration limit only gains by it.
    warnings.simplefilter("ignore")

    binary = options.binary.resolve()
    for name in options.groups or names:
        print(f"\n### {name}\n", flush=True)
        if name in SCRIPTS:
            script = Path(__file__).with_name(f"{name}.py")
            flags = ["--coordinator"] if options.coordinator and name == "images" else []
            subprocess.run([sys.executable, script, binary, *flags], check=True)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = options.keep.resolve() if options.keep else Path(scratch)
            peers = not options.no_peers
            bench = Bench(binary, folder, options.full, options.only, options.coordinator, peers)
            GROUPS[name](bench)


if __name__ == "__main__":
    main()
