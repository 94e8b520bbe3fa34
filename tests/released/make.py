"""Writes what a release stores, so that every later release can be tested on it.

    python tests/released/make.py BINARY FOLDER [--models | --ledger]

With `--models`, it writes only the saved models, for a new format of those alone. With
`--ledger`, it writes only a site's ledger and requests.

The synthetic inputs in `data/` are written only if they are absent, so that all releases are
tested on the same files. No key is kept: the authority and the identities stay behind.
"""

import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).parent
SHAPE = (6, 6, 4)
# These files are not kept, because they name the machine or a process, or hold keys.
LEFT_OUT = {"holder", "authority.json", "admin.identity", "sent"}


def write_image(path: Path, values: NDArray[np.float64]) -> None:
    image = nib.Nifti1Image(values.round().astype(np.int16), np.diag([3.0, 3, 3, 1]))
    image.header.set_xyzt_units("mm", "sec")
    image.header.set_zooms((3, 3, 3, 2)[: values.ndim])
    nib.save(image, path)


def write_tables(folder: Path, sites: dict[str, int], is_new: bool) -> None:
    """Writes a cohort's tables. A new cohort has no labels, and some of its people lack `y`."""
    rng = np.random.default_rng(int(is_new))
    people = ["id\tsite\tage\tsex" + ("" if is_new else "\tdiagnosis")]
    header = "id," + ",".join(f"f{feature}" for feature in range(8))
    tables = {"x": [header], "y": [header]}
    for offset, (site, size) in enumerate(sites.items()):
        for number in range(size):
            name = f"{'new' if is_new else 'sub'}-{site}{number:02}"
            is_case, age, sex = number % 2 == 0, rng.integers(20, 60), "FM"[number // 2 % 2]
            label = "" if is_new else "\tpatient" if is_case else "\tcontrol"
            people.append(f"{name}\t{site}\t{age}\t{sex}{label}")
            for modality, rows in tables.items():
                values = rng.normal(10 + 0.4 * offset + 0.01 * age, 1, 8)
                values[:4] += 1.2 * is_case
                if not (is_new and modality == "y" and number % 6 == 5):
                    rows.append(name + "," + ",".join(f"{value:.3f}" for value in values))
    folder.mkdir(parents=True)
    (folder / "participants.tsv").write_text("\n".join(people) + "\n")
    for modality, rows in tables.items():
        (folder / f"{modality}.csv").write_text("\n".join(rows) + "\n")


def write_scans(folder: Path) -> None:
    rng = np.random.default_rng(2)
    folder.mkdir(parents=True)
    atlas = 1 + np.arange(np.prod(SHAPE)).reshape(SHAPE) // 36
    write_image(folder / "atlas.nii.gz", atlas.astype(float))
    write_image(folder / "mask.nii.gz", np.ones(SHAPE))
    people = ["id\tdiagnosis"]
    for number in range(10):
        name, is_case = f"sub-{number:02}", number % 2 == 0
        people.append(f"{name}\t{'patient' if is_case else 'control'}")
        series = rng.normal(size=(4, 40))
        series[1] += is_case * series[0]
        bold = 500 + 2 * series[atlas - 1] + rng.normal(0, 2, (*SHAPE, 40))
        write_image(folder / f"{name}_bold.nii.gz", bold)
        grey = rng.normal(500 - 40 * is_case * (atlas == 2), 30)
        write_image(folder / f"{name}_grey.nii.gz", grey)
        motion = rng.normal(0, [0.01] * 3 + [0.0002] * 3, (40, 6)).cumsum(axis=0)
        np.savetxt(folder / f"rp_{name}.txt", motion, "%.5f")
        np.savetxt(folder / f"{name}_series.txt", series.T, "%.3f")
        np.savetxt(folder / f"{name}_matrix.txt", np.corrcoef(series), "%.3f")
    (folder / "participants.tsv").write_text("\n".join(people) + "\n")


class Release:
    """A release's binary, run in a scratch copy of the inputs."""

    def __init__(self, binary: Path, scratch: Path) -> None:
        self.binary, self.scratch = binary, scratch

    def run(self, line: str) -> str:
        command = [str(self.binary), *line.split()]
        done = subprocess.run(command, cwd=self.scratch, check=True, stdout=subprocess.PIPE)
        return done.stdout.decode().strip()

    @contextmanager
    def serving(self, line: str) -> Iterator[None]:
        process = subprocess.Popen([str(self.binary), *line.split()], cwd=self.scratch)
        try:
            yield
        finally:
            process.terminate()
            process.wait()


def save_models(release: Release, out: Path, at_new_site: list[str]) -> None:
    """Saves each model, and the values that the release itself gives new subjects with it."""
    for study, data, policies in [("tables", "new", at_new_site), ("scans", "scans", [""])]:
        trained_on = "train" if study == "tables" else data
        release.run(f"submit {study}.toml --data {trained_on} --out {study} --store {study}.store")
        shutil.copytree(release.scratch / study / "models", out / "models" / study)
        rows = ["model\tnew_site\tid\tdecision\tprobability"]
        for model in sorted((out / "models" / study).iterdir()):
            for policy in policies:
                option = f"--new-site {policy}" if policy else ""
                release.run(f"predict {model} {study}-new.toml --data {data} --out p.tsv {option}")
                header, *lines = (release.scratch / "p.tsv").read_text().splitlines()
                for line in lines:
                    row = dict(zip(header.split("\t"), line.split("\t"), strict=True))
                    cells = [row[column] for column in ["id", "decision", "probability"]]
                    rows.append("\t".join([model.stem, policy or "n/a", *cells]))
        (out / "models" / f"{study}.tsv").write_text("\n".join(rows) + "\n")


def run_consortium(release: Release) -> None:
    """The sites share features in run 1 and aggregates in run 2. Run 3 still waits for them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    admin = "coordinator/admin.identity"
    listen = f"--listen {address} --advertise {address}"
    with release.serving(f"coordinator --store coordinator {listen}"):
        time.sleep(5)
        members = {site: f"--site {site}" for site in "abc"}
        for name, grants in (members | {"compute": "--compute", "ana": "--user ana"}).items():
            token = release.run(f"invite --identity {admin} {grants}")
            release.run(f"join {token} --identity {name}.identity")
        for share in ["features", "aggregates"]:
            with ExitStack() as workers:
                for name in [*members, "compute"]:
                    line = f"worker --identity {name}.identity --store {name}-{share} --threads 1"
                    data = f" --data train --share {share}" if name in members else ""
                    workers.enter_context(release.serving(line + data))
                time.sleep(5)
                release.run(f"submit study.toml --identity ana.identity --out {share}")
        release.run("submit study.toml --identity ana.identity --detach")


def pack(folder: Path, archive: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if Path(entry.name).name in LEFT_OUT else entry

    with tarfile.open(archive, "w:gz") as packed:
        packed.add(folder, archive.name.split(".")[0], filter=anonymous)


def main() -> None:
    binary, out = (Path(argument).resolve() for argument in sys.argv[1:3])
    data = HERE / "data"
    if not (data / "train").exists():
        write_tables(data / "train", {"a": 32, "b": 28, "c": 36}, is_new=False)
        write_tables(data / "new", {"a": 6, "z": 12}, is_new=True)
        write_scans(data / "scans")
    out.mkdir()
    os.environ["ORCHESTRATOR_LOG_LEVEL"] = "warn"
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(data, scratch, dirs_exist_ok=True)
        release = Release(binary, Path(scratch))
        if "--models" in sys.argv:
            save_models(release, release.scratch, ["none", "adapt --case-share 0.3"])
            pack(release.scratch / "models", out / "models.tar.gz")
            return
        if "--ledger" in sys.argv:
            run_consortium(release)
            store = release.scratch / "a-aggregates"
            for folder in ["objects", "state", "private/store", "private/results"]:
                shutil.rmtree(store / folder)
            pack(store, out / "a-aggregates.tar.gz")
            return
        save_models(release, out, ["none", "adapt"])
        release.run("submit study.toml --data train --out results --store embedded")
        run_consortium(release)
        for folder in ["results", "embedded", "coordinator", "a-features", "a-aggregates"]:
            pack(release.scratch / folder, out / f"{folder}.tar.gz")
        for run, share in enumerate(["features", "aggregates"], 1):
            shutil.copy(release.scratch / share / "summary.tsv", out / f"run-{run}-summary.tsv")


if __name__ == "__main__":
    main()
