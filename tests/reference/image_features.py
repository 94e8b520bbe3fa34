"""Writes images/: small synthetic inputs, and what nibabel, nilearn and NumPy make of them.

    python tests/reference/image_features.py

With ORCHESTRATOR_TEST_DATA set, it also writes nibabel's checksums of the real images.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import image_formulas as formulas
import nibabel
import numpy as np
from image_formulas import Array, lower
from nilearn import connectome, image, maskers, signal
from scipy import io, ndimage
from sklearn import covariance

nib: Any = nibabel
FOLDER = Path(__file__).with_name("images")
RANDOM = np.random.default_rng(0)
SHAPE, VOLUMES, TR = (8, 9, 7), 80, 2.0
LABELS = np.array([1, 2, 7, 8, 9, 40])


def affine(step: list[float], origin: list[float]) -> Array:
    matrix = np.diag([*step, 1.0])
    matrix[:3, 3] = origin
    return matrix


BOLD_GRID = affine([-3, 3, 3.5], [10.5, -12, -10.5])


def save(name: str, values: Array, grid: Array) -> Any:
    nifti = nib.Nifti1Image(values, grid)
    if values.ndim == 4:
        nifti.header.set_zooms((*nifti.header.get_zooms()[:3], TR))
    nib.save(nifti, FOLDER / name)
    return nib.Nifti1Image(values.astype(float), grid)


def rounded(name: str, values: Array, delimiter: str = " ", header: str = "") -> Array:
    np.savetxt(FOLDER / name, values, "%.6f", delimiter, header=header, comments="")
    return np.round(values, 6)


def on_grid(source: Any, target: Any, interpolation: str = "nearest") -> Array:
    first = image.index_img(target, 0) if target.ndim == 4 else target
    return np.asarray(image.resample_to_img(source, first, interpolation).get_fdata())


def write_atlas() -> Any:
    """Writes an atlas that is finer and wider than the images, and flipped left to right."""
    i, j, _ = np.indices((20, 22, 20))
    labels = LABELS[(i >= 10) * 3 + np.clip((j - 2) // 6, 0, 2)].astype(np.int16)
    labels[:, :, :4] = 0
    return save("atlas.nii.gz", labels, affine([1.4, 1.4, 1.4], [-13.1, -14.8, -13.2]))


def write_run(name: str, volumes: int) -> Any:
    noise = ndimage.gaussian_filter(RANDOM.normal(size=(*SHAPE, volumes)), [1, 1, 1, 0.5])
    drift = RANDOM.normal(size=(*SHAPE, 1)) * np.linspace(0, 20, volumes)
    values = RANDOM.uniform(8000, 12000, size=(*SHAPE, 1)) + 100 * noise + drift
    return save(name, values.astype(np.int16), BOLD_GRID)


def write_confounds() -> tuple[Array, Array]:
    motion = RANDOM.normal(size=(VOLUMES, 6)) * [0.03, 0.03, 0.03, 4e-4, 4e-4, 4e-4]
    # The head jumps right after the dropped volumes, once alone, thrice in a row, and at the end.
    for start in [5, 20, 33, 34, 35, VOLUMES - 1]:
        motion[start:, 0] += 0.8
    motion = rounded("rp_bold.txt", motion)
    rounded("bold.par", np.roll(motion, 3, axis=1))
    names = "X Y Z RotX RotY RotZ WhiteMatter CSF GlobalSignal aCompCor00 aCompCor01 stdDVARS"
    table = np.hstack([motion, RANDOM.normal(size=(VOLUMES, 6))])
    return motion, rounded("confounds.tsv", table, "\t", names.replace(" ", "\t"))[:, :-1]


def nilearn_clean(series: Array, **keys: Any) -> Array:
    return np.asarray(signal.clean(series, standardize=None, t_r=TR, extrapolate=False, **keys))


def nilearn_measure(series: Array, kind: str) -> Array:
    measure = connectome.ConnectivityMeasure(kind=kind, standardize=False)
    return np.asarray(measure.fit_transform([series])[0])


def label_means(run: Any, atlas: Any, **keys: Any) -> Array:
    masker = maskers.NiftiLabelsMasker(atlas, standardize=None, **keys)
    return np.asarray(masker.fit_transform(run))


def z_scored(values: Array) -> Array:
    return np.asarray((values - np.nanmean(values)) / np.nanstd(values, ddof=1))


def by_nilearn(run: Any, atlas: Any, mask: Any, motion: Array, table: Array) -> dict[str, Array]:
    kept = np.flatnonzero(formulas.framewise_displacement(motion[4:]) <= 0.5)

    def clean(series: Array) -> Array:
        keys = {"confounds": table[4:].copy(), "sample_mask": kept.copy()}
        return nilearn_clean(series[4:].copy(), high_pass=0.01, low_pass=0.15, **keys)

    inside = mask.get_fdata() > 0
    series, whole = clean(label_means(run, atlas, mask_img=mask)), label_means(run, atlas)
    smoothed = label_means(image.smooth_img(run, 6), atlas, mask_img=mask)
    reho = np.zeros(SHAPE)
    reho[inside] = formulas.reho(formulas.mid_ranks(clean(run.get_fdata()[inside].T)), inside, 27)
    reho_image = nib.Nifti1Image(reho / reho[inside].mean(), BOLD_GRID)
    spaced = np.full((kept[-1] + 1, series.shape[1]), np.nan)
    spaced[kept] = (series - series.mean(axis=0)) / series.std(axis=0)
    return {
        "autocorrelation": z_scored(np.nanmean(spaced[1:] * spaced[:-1], axis=0)),
        "correlation": lower(np.corrcoef(series.T)),
        "partial": np.arctanh(lower(nilearn_measure(series, "partial correlation"))),
        "covariance": lower(nilearn_measure(series, "covariance"), diagonal=True),
        "smoothed_fc": formulas.fisher_z(clean(smoothed)),
        "high_pass": formulas.fisher_z(nilearn_clean(whole, detrend=False, high_pass=0.008)),
        "low_pass": formulas.fisher_z(nilearn_clean(whole, detrend=False, low_pass=0.1)),
        "smoothed_reho": image.smooth_img(reho_image, 4).get_fdata()[inside],
    }


def by_formulas(run: Any, atlas: Any, mask: Any, motion: Array) -> dict[str, Array]:
    inside = mask.get_fdata() > 0
    labels, series = on_grid(atlas, run)[inside], run.get_fdata()[inside].T
    white = RANDOM.uniform(size=SHAPE).astype(np.float32)
    save("white_matter.nii.gz", white, BOLD_GRID)
    probability = RANDOM.integers(0, 56, size=(*SHAPE, 2), dtype=np.uint8)
    save("probability.nii.gz", probability, BOLD_GRID)

    moved = formulas.framewise_displacement(motion[4:]) > 0.5
    kept = np.array([not moved[max(t - 2, 0) : t + 2].any() for t in range(len(moved))])
    tissues = np.column_stack([run.get_fdata()[white > 0.5].mean(axis=0), series.mean(axis=1)])
    confounds = np.hstack([formulas.friston(motion[4:]), tissues[4:]])
    ideal = formulas.clean(series[4:], confounds, kept, (0.01, 0.2), TR)
    unfiltered = formulas.clean(series[4:], confounds, kept, None, TR)
    alff, falff = formulas.amplitudes(unfiltered, (0.01, 0.08), TR)
    reho_27 = formulas.reho(formulas.mid_ranks(ideal), inside, 27)

    def narrowly(series: Array) -> tuple[Array, Array]:
        band, every = (0.01, 0.06), np.ones(VOLUMES, bool)
        filtered, plain = (formulas.clean(series, motion, every, b, TR) for b in (band, None))
        return filtered, formulas.amplitudes(plain, band, TR)[0]

    narrow, narrow_alff = narrowly(series)
    z_scores = (narrow_alff - narrow_alff.mean()) / narrow_alff.std(ddof=1)
    reho_19 = formulas.reho(formulas.mid_ranks(narrow), inside, 19)
    seeds = [labels == 7, probability[inside][:, 1] >= 50, inside[inside]]
    maps = [formulas.seed_map(narrow, seed) for seed in seeds]
    runs = [series, write_run("bold_2.nii.gz", 24).get_fdata()[inside].T]
    networks = [formulas.fisher_z(formulas.region_means(formulas.detrend(r), labels)) for r in runs]
    return {
        "ideal_fc": formulas.fisher_z(formulas.region_means(ideal, labels)),
        "two_runs": np.average(networks, axis=0, weights=[VOLUMES, 24]),
        "alff": alff / alff.mean(),
        "falff": falff,
        "smoothed_alff": narrowly(image.smooth_img(run, 5).get_fdata()[inside].T)[1],
        "regional_alff": formulas.region_means(z_scores, labels),
        "reho_27": reho_27 / reho_27.mean(),
        "reho_19": reho_19 / reho_19.mean(),
        "reho_7_ties": formulas.reho(formulas.mid_ranks(series), inside, 7),
        "seeds": np.concatenate(maps[:2]),
        "mean_seed": formulas.region_means((maps[0] + maps[2]) / 2, labels),
    }


def of_grey_matter(atlas: Any, mask: Any) -> dict[str, Array]:
    values = RANDOM.gamma(3, 0.1, size=(14, 15, 14)).astype(np.float32)
    # Some regions get a median deviation of 0, and others get two modes that lie far apart.
    values[:7, :5] *= RANDOM.uniform(size=(7, 5, 14)) < 0.3
    values[7:, 10:] += 2 * (RANDOM.uniform(size=(7, 5, 14)) < 0.3)
    grey = save("grey.nii.gz", values, affine([1.9, 1.9, 1.9], [-12.3, -13.4, -12.2]))
    inside, labels = mask.get_fdata() > 0, on_grid(atlas, grey)
    cells = ((np.argwhere(inside) + 0.5) * [3, 3, 3.5] // 10) @ [100, 10, 1]
    chosen = labels * np.isin(labels, range(2, 10))
    return {
        "voxels": on_grid(image.smooth_img(grey, 6), mask, "linear")[inside],
        "coarse": formulas.region_means(on_grid(grey, mask, "linear")[inside], cells + 1),
        "means": label_means(grey, atlas, smoothing_fwhm=4).ravel(),
        "kl": formulas.kl_similarity(values, labels),
        "kl_128": formulas.kl_similarity(image.smooth_img(grey, 3).get_fdata(), chosen, 128),
    }


def of_tables() -> dict[str, Array]:
    series = RANDOM.normal(size=(30, 12)) @ RANDOM.normal(size=(12, 12))
    series[:, 5] = 0.1
    series = rounded("series.1D", series, "\t", "\t".join(f"#{2001 + n}" for n in range(12)))
    correlation = np.asarray(np.corrcoef(np.where(np.arange(12) == 5, np.nan, series).T))
    matrix = np.asarray(np.corrcoef(series[:, :4].T))
    directed = RANDOM.uniform(size=(4, 4))
    np.save(FOLDER / "matrix.npy", np.asfortranarray(matrix, np.float32))
    io.savemat(FOLDER / "matrix.mat", {"r": matrix, "directed": directed}, do_compression=True)
    io.savemat(FOLDER / "plain.mat", {"r": matrix})
    return {
        "series": np.arctanh(lower(correlation)),
        "amplitude": z_scored(np.log(np.where(np.arange(12) == 5, np.nan, series.std(axis=0)))),
        "series_covariance": lower(nilearn_measure(series, "covariance"), diagonal=True),
        "series_shrunk": lower(covariance.shrunk_covariance(matrix, 0.3), diagonal=True),
        "matrix_text": lower(rounded("upper.csv", np.triu(matrix, 1), ",").T),
        "matrix_npy": np.arctanh(lower(matrix)),
        "matrix_mat": lower(directed + directed.T) / 2,
    }


def write_formats() -> None:
    """Writes each data type once, varying the NIfTI version, byte order, container and affine."""
    (FOLDER / "formats").mkdir(exist_ok=True)
    kinds = [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair, nib.Nifti2Pair]
    for n, dtype in enumerate(["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"]):
        kind, order = kinds[n % 4], "<>"[n // 3 % 2]
        header = kind.header_class(endianness=order)
        header.set_data_dtype(dtype)
        values = RANDOM.integers(0 if dtype[0] == "u" else -100, 100, size=(3, 4, 2, 2))
        # nibabel stores fractions as integers with a slope and an intercept.
        nifti = kind(values / 7 if n in (0, 3, 8) else values, None, header)
        turn = np.linalg.qr(RANDOM.normal(size=(3, 3)))[0] * [2, 2.5, 3 * (-1) ** (n // 2)]
        grid = nib.affines.from_matvec(turn, RANDOM.uniform(-90, 90, size=3))
        nifti.set_qform(grid if n % 3 else np.eye(4), code=1)
        nifti.set_sform(grid, code=0 if n % 3 else 4)
        extension = [".nii", ".hdr"][n % 4 // 2] + (".gz" if n >= 5 else "")
        nib.save(nifti, FOLDER / "formats" / f"{dtype}{extension}")


def checksums(root: Path, folders: list[str]) -> dict[str, Any]:
    """Returns sums of each image that nibabel reads as a volume. A misplaced voxel changes them."""
    found = {}
    for path in sorted(path for folder in folders for path in (root / folder).rglob("*")):
        if not path.name.endswith((".nii", ".nii.gz", ".hdr", ".hdr.gz")) or "dconn" in path.name:
            continue
        if path.suffix == ".hdr" and not path.with_suffix(".img").exists():
            continue
        nifti = nib.load(path)
        values = nifti.get_fdata().ravel(order="F")
        weighted = np.nan_to_num(values) * (np.arange(values.size) % 251 + 1)
        found[path.relative_to(root).as_posix()] = {
            "shape": [*nifti.shape, 1][:4],
            "affine": nifti.affine[:3].round(6).ravel().tolist(),
            "missing": int(np.isnan(values).sum()),
            "sum": weighted.sum(),
            "size": np.abs(weighted).sum(),
        }
    return found


def dump(name: str, entries: Mapping[str, Any]) -> None:
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (FOLDER / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> None:
    (FOLDER / "participants.tsv").write_text("id\tgroup\none\tpatient\n")
    centred = np.moveaxis(np.indices(SHAPE), 0, -1) - (np.array(SHAPE) - 1) / 2
    inside = np.linalg.norm(centred / [3.7, 3.6, 2.9], axis=-1) <= 1
    mask = save("mask.nii.gz", inside.astype(np.uint8), BOLD_GRID)
    atlas, run = write_atlas(), write_run("bold_1.nii.gz", VOLUMES)
    motion, table = write_confounds()
    expected = by_nilearn(run, atlas, mask, motion, table) | by_formulas(run, atlas, mask, motion)
    expected |= of_grey_matter(atlas, mask) | of_tables()
    short = {
        name: [None if np.isnan(value) else float(f"{value:.7g}") for value in values]
        for name, values in expected.items()
    }
    dump("features.json", short)
    write_formats()
    dump("formats.json", checksums(FOLDER, ["formats"]))
    if real := os.environ.get("ORCHESTRATOR_TEST_DATA"):
        dump("real_formats.json", checksums(Path(real), ["atlases", "bold", "nifti_formats"]))


if __name__ == "__main__":
    main()
