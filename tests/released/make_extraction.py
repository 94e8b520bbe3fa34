"""Saves a model with version 0.1.0, on files that later releases extract differently by default.

Usage: make_extraction.py BINARY
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from numpy.typing import NDArray

RANDOM = np.random.default_rng(0)
SHAPE = (6, 4, 4)
VOLUMES = 16
WORKFLOW = """
[cohort]
table = "participants.tsv"
id = "id"
label = "group"
case = "patient"
control = "control"

[bold.rest]
path = "{id}/bold.nii"
confounds = "{id}/confounds.tsv"

[modality]
means = { kind = "regions", path = "{id}/map.nii", atlas = "atlas.nii", labels = "names.txt" }
voxels = { kind = "voxels", path = "{id}/map.nii", mask = "mask.nii", smooth_fwhm = 4 }
series = { kind = "connectivity", timeseries = "{id}/series.1D" }
amplitude = { kind = "dynamics", measure = "amplitude", bold = "rest", atlas = "atlas.nii" }

[model.all]
modality = ["means", "voxels", "series", "amplitude"]
learner = { kind = "svm" }

[evaluation.pooled]
scheme = "pooled"
"""


def save(path: Path, values: NDArray[np.float64]) -> None:
    nibabel.Nifti1Image(values.astype(np.float32), np.diag([3.0, 3, 3, 1])).to_filename(path)


def write_subject(folder: Path, number: int) -> None:
    """The files have zeros outside the field of view, unordered labels and an unsteady volume."""
    folder.mkdir()
    values = RANDOM.normal(1 + 0.1 * (number % 2), 0.1, SHAPE)
    values[:, :, : number % 3] = 0
    save(folder / "map.nii", values)
    run = RANDOM.normal(100, 1, (*SHAPE, VOLUMES)).round()
    run[..., 0] *= 1.25
    run[:2, :, 0] = 0
    save(folder / "bold.nii", run)
    flags = "".join(f"{float(volume == 0)}\n" for volume in range(VOLUMES))
    (folder / "confounds.tsv").write_text(f"non_steady_state_outlier00\n{flags}")
    series = RANDOM.normal(10, 1, (VOLUMES, 4))
    series[3] = 0
    np.savetxt(folder / "series.1D", series, "%.3f", "\t", header="7\t#2\t#9\t#1", comments="#")


def write_cohort(folder: Path, count: int) -> None:
    rows = "".join(f"s{number}\t{['patient', 'control'][number % 2]}\n" for number in range(count))
    (folder / "participants.tsv").write_text(f"id\tgroup\n{rows}")


def main(binary: Path, folder: Path) -> None:
    labels = np.broadcast_to(np.repeat([1.0, 2, 4], 2)[:, None, None], SHAPE)
    save(folder / "atlas.nii", labels)
    save(folder / "mask.nii", np.where(labels > 1, 1, 5e-5))
    (folder / "names.txt").write_text("Left Insula\nRight Insula\nLeft Pole\nRight Pole\n")
    (folder / "workflow.toml").write_text(WORKFLOW)
    for number in range(20):
        write_subject(folder / f"s{number}", number)
    write_cohort(folder, 20)
    subprocess.run([binary, "submit", "workflow.toml"], cwd=folder, check=True)
    (folder / "results/models/all.model").rename(folder / "all.model")
    write_cohort(folder, 3)
    predict = ["predict", "all.model", "workflow.toml", "--out", "expected.tsv"]
    subprocess.run([binary, *predict], cwd=folder, check=True)
    kept = [path for path in folder.iterdir() if path.is_file()]
    with tarfile.open(Path(__file__).parent / "0.1.0/extraction.tar.gz", "w:gz") as archive:
        for path in sorted(kept) + [folder / f"s{number}" for number in range(3)]:
            archive.add(path, path.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
