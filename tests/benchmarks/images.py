"""Times `orchestrator extract` beside nibabel, nilearn and vectorised NumPy, on one thread.

    python tests/benchmarks/images.py target/release/orchestrator [WORD ...] [--coordinator]

Words choose the inputs whose titles hold them. Times are CPU seconds per subject, each the best of
a few tries. Ours are of the whole process with an empty store, from its start to the written
features; the peer's leave out imports, masks, atlases and writing. "Inflate" is zlib-ng discarding
its output. Each case also checks that both give the same features.
"""

import os
import sys
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.insert(0, str(Path(__file__).parents[1] / "reference"))

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import image_formulas as formulas
import nibabel
import numpy as np
import zlib_ng.gzip_ng
from image_formulas import Array
from nilearn import connectome, image
from scipy import spatial
from timing import Bench

nib: Any = nibabel
gzip_ng: Any = zlib_ng.gzip_ng
RANDOM = np.random.default_rng(0)
BAND, TR, DROP = (0.01, 0.08), 2.0, 10
Features = dict[str, Array]


@dataclass
class Case:
    title: str
    modalities: str
    peer: Callable[[Path], Features]


class Brain:
    """A mask and a 116-region atlas of the MNI brain's size, and a file for each subject."""

    def __init__(self, folder: Path, shape: tuple[int, int, int], step: float) -> None:
        self.folder, self.shape = folder, shape
        self.files: list[Path] = []
        self.affine = nib.affines.from_matvec(np.diag([-step, step, step]), [90, -126, -72])
        centred = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) / 2) * step
        depth = np.linalg.norm(centred / [73, 90, 69.5], axis=-1)
        self.mask, cortex = depth <= 1, (depth <= 1) & (depth > 0.6)
        centres = RANDOM.choice(centred[cortex], 116, replace=False)
        self.labels = np.zeros(shape, np.uint8)
        self.labels[cortex] = spatial.KDTree(centres).query(centred[cortex])[1] + 1
        self.save("mask.nii.gz", self.mask.astype(np.uint8))
        self.save("atlas.nii.gz", self.labels)

    def save(self, name: str, values: Array) -> Path:
        with gzip_ng.open(self.folder / name, "wb", compresslevel=2) as stream:
            nib.Nifti1Image(values, self.affine).to_stream(stream)
        return self.folder / name

    def add_runs(self, count: int, volumes: int, dtype: type) -> None:
        """Integer runs are 0 outside the brain, which makes inflating cheapest."""
        voxels = np.flatnonzero((self.mask | (dtype is np.float32)).ravel(order="F"))
        for subject in range(count):
            run: Array = np.zeros((volumes, self.mask.size), dtype)
            for volume in run:
                volume[voxels] = 1000 + 20 * RANDOM.standard_normal(len(voxels), np.float32)
            run = run.T.reshape(*self.shape, -1, order="F")
            self.files.append(self.save(f"{subject}.nii.gz", run))
            motion = RANDOM.normal(size=(volumes, 6)) * ([0.02] * 3 + [3e-4] * 3)
            motion[:, 0] += np.arange(volumes) // 45
            np.savetxt(self.folder / f"rp_{subject}.txt", motion)

    def add_maps(self, count: int) -> None:
        for subject in range(count):
            grey = np.zeros(self.shape, np.float32, order="F")
            grey[self.mask] = RANDOM.triangular(0, 0.6, 1, np.count_nonzero(self.mask))
            self.files.append(self.save(f"{subject}.nii.gz", grey))

    def load(self, file: Path) -> Any:
        return nib.Nifti1Image(np.asanyarray(nib.load(file).dataobj), self.affine)

    def series(self, run: Any) -> Array:
        by_volume = np.asanyarray(run.dataobj).reshape(self.mask.size, -1, order="F").T
        voxels = np.ravel_multi_index(np.nonzero(self.mask), self.shape, order="F")
        return np.asarray(np.take(by_volume[DROP:], voxels, axis=1), np.float32)

    def cleaner(self, file: Path, series: Array) -> Callable[[Array, bool], Array]:
        motion = np.loadtxt(file.with_name(f"rp_{file.name.split('.')[0]}.txt"))[DROP:]
        confounds = np.column_stack([formulas.friston(motion), series.mean(axis=1, dtype=float)])
        kept = formulas.framewise_displacement(motion) <= 0.5
        return lambda columns, filtered: formulas.clean(
            columns - columns[0], confounds, kept, BAND if filtered else None, TR
        )

    def three_measures(self, file: Path) -> Features:
        series = self.series(self.load(file))
        clean = self.cleaner(file, series)
        alff = formulas.amplitudes(clean(series, False), BAND, TR)[0]
        series = clean(series, True)
        reho = formulas.reho(formulas.ranks(series), self.mask, 27)
        network = formulas.fisher_z(formulas.region_means(series, self.labels[self.mask]))
        return {"alff": alff / alff.mean(), "reho": reho / reho.mean(), "fc": network}

    def falff(self, file: Path) -> Features:
        series = self.series(self.load(file))
        return {"x": formulas.amplitudes(self.cleaner(file, series)(series, False), BAND, TR)[1]}

    def seed(self, file: Path) -> Features:
        run = self.load(file)
        series = self.cleaner(file, self.series(run))(self.series(image.smooth_img(run, 6)), True)
        return {"x": formulas.seed_map(series, self.labels[self.mask] == 1)}

    def network(self, file: Path) -> Features:
        series = self.series(self.load(file))
        means = formulas.region_means(series - series[0], self.labels[self.mask])
        return {"x": formulas.fisher_z(self.cleaner(file, series)(means.astype(float), True))}

    def smoothed(self, file: Path) -> Features:
        return {"x": np.asanyarray(image.smooth_img(self.load(file), 6).dataobj)[self.mask]}

    def kl_similarity(self, file: Path) -> Features:
        return {"x": formulas.kl_similarity(np.asanyarray(self.load(file).dataobj), self.labels)}

    def means(self, file: Path) -> Features:
        labels, values = self.labels.T.ravel(), np.asanyarray(self.load(file).dataobj).T.ravel()
        return {"x": np.bincount(labels, values)[1:] / np.bincount(labels)[1:]}


def of_series(kind: str, file: Path) -> Features:
    series = np.loadtxt(file)
    if kind == "correlation":
        return {"x": formulas.fisher_z(series)}
    if kind == "partial":
        measure = connectome.ConnectivityMeasure(kind="partial correlation", standardize=False)
        return {"x": np.arctanh(formulas.lower(measure.fit_transform([series])[0]))}
    series = series - series.mean(axis=0)
    values = np.log(series.std(axis=0))
    if kind == "autocorrelation":
        values = (series[1:] * series[:-1]).mean(axis=0) / series.var(axis=0)
    return {"x": (values - values.mean()) / values.std(ddof=1)}


BOLD = f"""
[bold.rest]
path = "{{id}}.nii.gz"
mask = "mask.nii.gz"
confounds = "rp_{{id}}.txt"
regress = ["motion24", "global"]
tr = {TR}
drop = {DROP}
detrend = true
band = {list(BAND)}
scrub_fd = 0.5
[modality]
"""
NETWORK = '{ kind = "connectivity", bold = "rest", atlas = "atlas.nii.gz" }'
THREE = f"""{BOLD}alff = {{ kind = "alff", bold = "rest" }}
reho = {{ kind = "reho", bold = "rest" }}
fc = {NETWORK}"""
FALFF = BOLD + 'x = { kind = "falff", bold = "rest" }'
SEED = (
    BOLD + 'x = { kind = "seed", bold = "rest", smooth_fwhm = 6, '
    'seeds = [{ image = "atlas.nii.gz", regions = 1 }] }'
)


def small_runs(dtype: type, folder: Path) -> Iterator[tuple[list[Path], Case]]:
    brain = Brain(folder, (61, 73, 61), 3)
    brain.add_runs(8 if dtype is np.int16 else 4, 150, dtype)
    yield brain.files, Case("ALFF, ReHo, connectivity", THREE, brain.three_measures)
    if dtype is np.int16:
        yield brain.files, Case("fALFF", FALFF, brain.falff)
        yield brain.files, Case("smoothed seed map", SEED, brain.seed)
        yield brain.files, Case("connectivity", f"{BOLD}x = {NETWORK}", brain.network)


def large_run(folder: Path) -> Iterator[tuple[list[Path], Case]]:
    brain = Brain(folder, (91, 109, 91), 2)
    brain.add_runs(1, 600, np.int16)
    yield brain.files, Case("ALFF, ReHo, connectivity", THREE, brain.three_measures)
    yield brain.files, Case("fALFF", FALFF, brain.falff)


def grey_matter(folder: Path) -> Iterator[tuple[list[Path], Case]]:
    brain = Brain(folder, (121, 145, 121), 1.5)
    brain.add_maps(80)
    block, atlas = '[modality.x]\npath = "{id}.nii.gz"\nkind = ', '\natlas = "atlas.nii.gz"'
    voxels = block + '"voxels"\nmask = "mask.nii.gz"\nsmooth_fwhm = 6'
    yield brain.files, Case("smoothed voxels", voxels, brain.smoothed)
    yield brain.files, Case("KL similarity", block + '"kl-similarity"' + atlas, brain.kl_similarity)
    yield brain.files, Case("region means", block + '"regions"' + atlas, brain.means)


def time_series(folder: Path) -> Iterator[tuple[list[Path], Case]]:
    files = [folder / f"{subject}.1D" for subject in range(200)]
    for file in files:
        series = RANDOM.normal(size=(175, 20)) @ RANDOM.normal(size=(20, 116))
        np.savetxt(file, series + RANDOM.normal(size=series.shape), "%.17g", "\t")
    for kind, measures in [
        ("connectivity", ["correlation", "partial"]),
        ("dynamics", ["amplitude", "autocorrelation"]),
    ]:
        block = f'[modality.x]\nkind = "{kind}"\ntimeseries = "{{id}}.1D"\nmeasure = '
        for measure in measures:
            yield files, Case(measure, f'{block}"{measure}"', partial(of_series, measure))


def matrices(folder: Path) -> Iterator[tuple[list[Path], Case]]:
    files = [folder / f"{subject}.txt" for subject in range(100)]
    for file in files:
        np.savetxt(file, np.corrcoef(RANDOM.normal(size=(200, 50))))
    block = '[modality.x]\nkind = "matrix"\npath = "{id}.txt"'
    yield files, Case("edges", block, lambda file: {"x": formulas.lower(np.loadtxt(file))})


def extract(bench: Bench, files: list[Path], case: Case) -> tuple[float, float]:
    """CPU seconds per subject, and peak megabytes."""
    folder = files[0].parent
    rows = "".join(f"{n}\t{'ab'[n % 2]}\n" for n in range(len(files)))
    (folder / "cohort.tsv").write_text("id\tgroup\n" + rows)
    cohort = 'table = "cohort.tsv"\nid = "id"\nlabel = "group"\ncase = "a"\ncontrol = "b"'
    (folder / "workflow.toml").write_text(f'name = "images"\n[cohort]\n{cohort}\n{case.modalities}')
    command: list[str | Path] = ["extract", folder / "workflow.toml", "--out", bench.folder / "out"]
    shutil.rmtree(bench.folder / "out", ignore_errors=True)
    used = bench.launch(command, ["main"], ["--threads", "1"], cached=False)
    return used.cpu / len(files), used.peak_megabytes * 2**20 / 1e6


def inflate(file: Path) -> str:
    if file.suffix != ".gz":
        return "n/a"
    block = bytearray(1 << 18)

    def once() -> float:
        start = time.process_time()
        with gzip_ng.open(file) as stream:
            while stream.readinto(block):
                pass
        return time.process_time() - start

    return f"{min(once() for _ in range(3)):.3f}"


def time_peer(file: Path, case: Case) -> tuple[float, Features]:
    """The best of up to five tries within three seconds."""
    times: list[float] = []
    while sum(times) < 3 and len(times) < 5:
        start = time.process_time()
        features = case.peer(file)
        times.append(time.process_time() - start)
    return min(times), features


def check(bench: Bench, case: Case, name: str, expected: Array) -> None:
    """Compares our features of the first subjects with the peer's."""
    ids = np.loadtxt(bench.folder / f"out/{name}.subjects.tsv", skiprows=1, usecols=1, ndmin=1)
    rows = np.argsort(ids)[: len(expected)]
    found = np.load(bench.folder / f"out/{name}.npy", mmap_mode="r")[rows]
    error = np.abs(found - expected).max() / np.abs(expected).max()
    assert error < 1e-3, f"{case.title}: {name} is off by {error}"


def of_first_subject(bench: Bench, files: list[Path], case: Case) -> tuple[float, str]:
    """The peer's time, and the time of inflating."""
    peer, features = time_peer(files[0], case)
    for name, expected in features.items():
        check(bench, case, name, expected[None])
    return peer, inflate(files[0])


def main(
    inputs: dict[str, Callable[[Path], Iterator[tuple[list[Path], Case]]]],
    time_others: Callable[[Bench, list[Path], Case], tuple[float, str]] = of_first_subject,
    floor: str = "inflate",
) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--coordinator", action="store_true", help="extract over loopback gRPC")
    options = parser.parse_args()
    binary, words = options.binary.resolve(), options.words
    print(f"| input | measures | ours (s) | peer (s) | speed-up | {floor} (s) | our peak (MB) |")
    print("|---|---|---|---|---|---|---|")
    for title, cases in inputs.items():
        if words and not any(word in title for word in words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(binary, Path(folder), False, "", options.coordinator, True)
            (bench.folder / "data").mkdir()
            for files, case in cases(bench.folder / "data"):
                ours, peak = min(extract(bench, files, case) for _ in range(3))
                peer, least = time_others(bench, files, case)
                figures = f"{ours:.3g} | {peer:.3g} | {peer / ours:.1f} | {least}"
                print(f"| {title} | {case.title} | {figures} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main(
        {
            "61×73×61×150 float32": partial(small_runs, np.float32),
            "61×73×61×150 int16, masked": partial(small_runs, np.int16),
            "91×109×91×600 int16, masked": large_run,
            "1.5 mm grey matter": grey_matter,
            "175×116 time series": time_series,
            "200×200 text matrix": matrices,
        }
    )
