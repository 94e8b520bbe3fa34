"""Runs the program and its peers under a clock, and prints the rows."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from cohorts import Cohort

# Once a peer has run this long, the rest of its equal pieces are extrapolated.
PEER_SECONDS = 1.0
T = TypeVar("T")

# A child inherits its parent's peak memory, so a bare interpreter starts the program and reports.
METER = """
import os, signal, sys
child = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ)
signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
_, status, used = os.wait4(child, 0)
open(sys.argv[1], "w").write(f"{used.ru_utime + used.ru_stime} {used.ru_maxrss / 1024}")
sys.exit(status != 0)
"""


@dataclass
class Usage:
    cpu: float
    wall: float
    peak_megabytes: float


@dataclass
class Estimate:
    seconds: float
    extrapolated: bool = False

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.seconds + other.seconds, self.extrapolated or other.extrapolated)

    def __str__(self) -> str:
        return ("≈ " if self.extrapolated else "") + duration(self.seconds)

    def __mul__(self, times: float) -> "Estimate":
        return Estimate(self.seconds * times, self.extrapolated or times != 1)


def sample(work: Callable[[T], Any], pieces: Sequence[T]) -> Estimate:
    """The CPU seconds that `work` takes on all of these pieces, which are about equally hard."""
    times: list[float] = []
    for piece in pieces:
        start = time.process_time()
        work(piece)
        times.append(time.process_time() - start)
        if sum(times) > PEER_SECONDS:
            break
    # The first piece pays for imports and cold caches.
    warm = times[1:] or times
    return Estimate(sum(warm) / len(warm) * len(pieces), len(times) < len(pieces))


class Process:
    """The program, started under the meter."""

    def __init__(self, log: Path, *command: str | Path) -> None:
        self.log, self.start = log, time.monotonic()
        meter: list[str | Path] = [sys.executable, "-S", "-c", METER, log.with_suffix(".usage")]
        with log.open("w") as output:
            self.child = subprocess.Popen([*meter, *command], stdout=output, stderr=output)

    def finish(self, stop: bool = False) -> Usage:
        if stop:
            self.child.terminate()
        if self.child.wait() and not stop:
            sys.exit(f"the program failed:\n{self.log.read_text()}")
        cpu, peak = map(float, self.log.with_suffix(".usage").read_text().split())
        return Usage(cpu, time.monotonic() - self.start, peak)


@dataclass
class Bench:
    binary: Path
    folder: Path
    full: bool
    only: str
    coordinator: bool
    peers: bool

    def wants(self, title: str) -> bool:
        return self.only in title

    def run(self, *arguments: str | Path) -> Usage:
        self.folder.mkdir(parents=True, exist_ok=True)
        return Process(self.folder / "run.log", self.binary, *arguments).finish()

    def submit(
        self, cohort: Cohort, blocks: str, *flags: str, threads: int = 1, cached: bool = False
    ) -> Usage:
        """One whole run of the cohort with these workflow blocks; from an empty store by default."""
        workflow = cohort.write(self.folder / "data", blocks)
        submit: list[str | Path] = ["submit", workflow, "--out", self.folder / "results"]
        return self.launch(submit, cohort.site_names, ["--threads", str(threads), *flags], cached)

    def launch(
        self, command: list[str | Path], sites: Sequence[str], machine: list[str], cached: bool
    ) -> Usage:
        """A command that runs a workflow on the folder `data`, which holds these sites."""
        if not cached:
            shutil.rmtree(self.store, ignore_errors=True)
        os.sync()
        if self.coordinator:
            return self.on_coordinator(command, sites, machine)
        return self.run(*command, "--store", self.store, *machine)

    @property
    def store(self) -> Path:
        return self.folder / "store"

    def on_coordinator(
        self, command: list[str | Path], sites: Sequence[str], machine: list[str]
    ) -> Usage:
        """The CPU time is that of the client, the coordinator and one worker together."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        admin, identity = self.store / "hub/admin.identity", self.folder / "worker.identity"
        identity.unlink(missing_ok=True)
        serve: list[str | Path] = ["coordinator", "--store", admin.parent, "--listen", address]
        servers = [Process(self.folder / "coordinator.log", self.binary, *serve)]
        try:
            grants = [f"--site={site}" for site in sites]
            invite: list[str | Path] = [self.binary, "invite", "--identity", admin, "--compute"]
            for _ in range(100):
                time.sleep(0.1)
                token = subprocess.run([*invite, *grants], capture_output=True, check=False).stdout
                if token:
                    break
            self.run("join", token.decode().strip(), "--identity", identity)
            work: list[str | Path] = ["worker", "--identity", identity, "--store", self.store / "w"]
            work += ["--data", self.folder / "data", "--share", "features", *machine]
            servers.append(Process(self.folder / "worker.log", self.binary, *work))
            # A run would wait for ever on a worker that failed to start.
            time.sleep(1)
            if servers[-1].child.poll() is not None:
                sys.exit(f"the worker stopped:\n{servers[-1].log.read_text()}")
            client = self.run(*command, "--identity", admin)
        finally:
            served = [server.finish(stop=True) for server in reversed(servers)]
        cpu = client.cpu + sum(server.cpu for server in served)
        return Usage(cpu, client.wall, max(server.peak_megabytes for server in served))

    def compare(self, title: str, ours: float, peers: dict[str, Callable[[], Estimate]]) -> None:
        """A row for each peer, under `comparisons`."""
        if not self.peers:
            row(title, duration(ours), "", "", "")
            return
        for name, measure in peers.items():
            peer = measure()
            row(title, duration(ours), name, str(peer), figure(peer.seconds / ours))


def header(*columns: str) -> None:
    row(*columns)
    print("|---" * len(columns) + "|")


def comparisons(subject: str) -> None:
    header(subject, "ours", "peer", "its time", "speed-up")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def figure(number: float) -> str:
    """To three significant digits."""
    rounded = float(f"{number:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{figure(seconds * 1000)} ms"
    return f"{figure(seconds)} s" if seconds < 7200 else f"{figure(seconds / 3600)} h"
