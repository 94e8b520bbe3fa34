"""Times the permutations of `[effects.NAME]` beside nilearn and NumPy, on one thread.

    python tests/benchmarks/effects.py target/release/orchestrator [--large]

Our time for a permutation is the difference in the whole process's CPU time between a run with
many permutations and one with none, each from a store that holds only the features. The peers'
times leave out reading and fitting. `--large` runs 2,000 subjects with 500,000 voxels instead, and
needs 9 GB of disk.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import argparse
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import tfce
from nilearn.maskers import NiftiMasker
from nilearn.mass_univariate import permuted_ols
from numpy.typing import NDArray
from scipy import ndimage
from timing import Bench, Estimate, Usage, comparisons, duration, figure, header, row

nib: Any = nibabel
Array = NDArray[Any]
RANDOM = np.random.default_rng(0)
SITES = 4

WORKFLOW = """
name = "effects"
cohort = {{ table = "people.tsv", id = "id", site = "site", label = "group", case = "1", control = "0" }}
modality.maps = {{ kind = "voxels", path = "maps/{{id}}.nii", mask = "mask.nii" }}
effects.maps = {{ modality = "maps", covariates = ["age", "sex"], {keys} }}
"""


class Study:
    """A study has smooth maps of noise within an ellipsoid of this many voxels."""

    def __init__(self, bench: Bench, subjects: int, voxels: int, distinct: int) -> None:
        self.bench, self.folder = bench, bench.folder / "data"
        (self.folder / "maps").mkdir(parents=True)
        radii = np.array([0.95, 1.17, 0.9]) * (voxels * 3 / (4 * np.pi)) ** (1 / 3)
        shape = np.ceil(2 * radii + 3).astype(int)
        depth = np.linalg.norm((np.moveaxis(np.indices(shape), 0, -1) - shape / 2) / radii, axis=-1)
        self.mask = depth.ravel().argsort().argsort().reshape(shape) < voxels
        self.save("mask.nii", self.mask.astype(np.uint8))
        self.design = np.column_stack(
            [
                RANDOM.integers(0, 2, subjects),
                RANDOM.uniform(20, 60, subjects),
                RANDOM.integers(0, 2, subjects),
            ]
        )
        lines = [
            f"p{person}\ts{person % SITES}\t{group:.0f}\t{age}\t{sex}\n"
            for person, (group, age, sex) in enumerate(self.design)
        ]
        (self.folder / "people.tsv").write_text("id\tsite\tgroup\tage\tsex\n" + "".join(lines))
        noise = (RANDOM.standard_normal(shape, np.float32) for _ in range(distinct))
        self.maps = [ndimage.gaussian_filter(own, 1.2) * self.mask for own in noise]
        # Past the distinct maps, each subject gets a mixture of two, which is quicker to make.
        for person in range(subjects):
            own, other = self.maps[person % distinct], self.maps[person // distinct]
            self.save(f"maps/p{person}.nii", own if person < distinct else 0.8 * own + 0.5 * other)

    def save(self, name: str, values: Array) -> None:
        nib.Nifti1Image(values, np.diag([2.0, 2.0, 2.0, 1.0])).to_filename(self.folder / name)

    def submit(self, keys: str, *flags: str) -> Usage:
        workflow = self.folder / "workflow.toml"
        workflow.write_text(WORKFLOW.format(keys=keys))
        places: list[str | Path] = ["--store", self.bench.store, "--out", self.bench.folder / "out"]
        return self.bench.run("submit", workflow, *places, "--threads", "1", *flags)

    def per_permutation(self, count: int, cluster: str) -> float:
        def cpu(keys: str) -> float:
            shutil.rmtree(self.bench.store, ignore_errors=True)
            return self.submit(keys).cpu

        return (cpu(f"permutations = {count}{cluster}") - cpu("permutations = 0")) / count


def each_of(count: int, work: Callable[[int], object]) -> Estimate:
    """Returns the time of one more permutation, where `work` does as many as it is told."""
    times = []
    for permutations in (1, 1, 1 + count):
        start = time.process_time()
        work(permutations)
        times.append(time.process_time() - start)
    return Estimate((times[2] - times[1]) / count)


def permutations(bench: Bench) -> None:
    study = Study(bench, 200, 70_000, 200)
    values, design = np.stack([own[study.mask] for own in study.maps]), study.design
    masker = NiftiMasker(study.folder / "mask.nii").fit()

    def nilearn(count: int, **options: Any) -> None:
        permuted_ols(design[:, :1], values, design[:, 1:], n_perm=count, **options)

    sites = np.arange(len(design)) % SITES
    nuisance = np.column_stack([np.eye(SITES)[sites], design[:, 1:]])
    basis = np.linalg.qr(np.column_stack([nuisance, design[:, 0]]))[0].astype(np.float32)
    residuals = values - basis[:, :-1] @ (basis[:, :-1].T @ values)
    squares, volume = (residuals**2).sum(axis=0), np.zeros(study.mask.shape)

    def numpy(count: int) -> None:
        for _ in range(count):
            products = basis[RANDOM.permutation(len(basis))].T @ residuals
            variance = (squares - (products**2).sum(axis=0)) / (len(basis) - basis.shape[1])
            volume[study.mask] = products[-1] / np.sqrt(variance)
            np.abs(tfce.tfce(volume)).max()

    comparisons("200 maps of 70,000 voxels, for each permutation")
    bench.compare(
        "max-t", study.per_permutation(3000, ""), {"nilearn": lambda: each_of(100, nilearn)}
    )
    peers: dict[str, Callable[[], Estimate]] = {
        "NumPy and `tfce`": lambda: each_of(50, numpy),
        "nilearn": lambda: each_of(5, lambda count: nilearn(count, tfce=True, masker=masker)),
    }
    bench.compare("TFCE", study.per_permutation(600, ', cluster = "tfce"'), peers)


def large(bench: Bench) -> None:
    study = Study(bench, 2000, 500_000, 50)
    header("2,000 maps of 500,000 voxels, with `--memory 2G`", "CPU time", "peak memory")
    for title, keys in [
        ("reading the maps, and the estimates", "permutations = 0"),
        ("then 100 permutations with TFCE", 'permutations = 100, cluster = "tfce"'),
    ]:
        used = study.submit(keys, "--memory", "2G")
        row(title, duration(used.cpu), f"{figure(used.peak_megabytes)} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.binary.resolve(), Path(scratch), False, "", False, True)
        (large if options.large else permutations)(bench)


if __name__ == "__main__":
    main()
