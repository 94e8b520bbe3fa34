"""Per-subject measures in vectorised NumPy and SciPy, written from the formulas in docs/images.md.

The tests take these as the reference, and the benchmark as the peer. Series are volumes x voxels.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, interpolate, stats

Array = NDArray[Any]
Band = tuple[float, float]


def framewise_displacement(motion: Array) -> Array:
    steps = np.abs(np.diff(motion, axis=0, prepend=motion[:1]))
    return np.asarray(steps[:, :3].sum(axis=1) + 50 * steps[:, 3:].sum(axis=1))


def friston(motion: Array) -> Array:
    before = np.vstack([np.zeros(6), motion[:-1]])
    return np.hstack([motion, motion**2, before, before**2])


def residual(series: Array, design: Array, fitted_on: Array | slice = slice(None)) -> Array:
    """Fits an intercept and the design on the volumes `fitted_on`, and returns all residuals."""
    design = np.column_stack([np.ones(len(design)), design / np.linalg.norm(design, axis=0)])
    weights = np.linalg.pinv(design[fitted_on]).astype(series.dtype) @ series[fitted_on]
    return np.asarray(series - design.astype(series.dtype) @ weights)


def detrend(series: Array) -> Array:
    return residual(series, np.arange(len(series), dtype=float)[:, None])


def bridge(series: Array, kept: Array) -> Array:
    """Cuts censored ends, and interpolates the other censored volumes."""
    times = np.flatnonzero(kept)
    if len(times) == len(kept):
        return series
    gaps = times[0] + np.flatnonzero(~kept[times[0] : times[-1]])
    weights = interpolate.CubicSpline(times, np.eye(len(kept))[times])(gaps)
    series = series.copy()
    series[gaps] = weights.astype(series.dtype) @ series
    return series[times[0] : times[-1] + 1]


def bins(volumes: int, band: Band, tr: float) -> tuple[int, slice]:
    padded = 1 << (volumes - 1).bit_length()
    return padded, slice(int(np.ceil(band[0] * padded * tr)), int(band[1] * padded * tr) + 1)


def ideal_filter(series: Array, band: Band, tr: float) -> Array:
    padded, passed = bins(len(series), band, tr)
    spectrum = fft.rfft(series - series.mean(axis=0), padded, axis=0)
    spectrum[: passed.start] = spectrum[passed.stop :] = 0
    return np.asarray(fft.irfft(spectrum, padded, axis=0)[: len(series)])


def clean(series: Array, confounds: Array, kept: Array, band: Band | None, tr: float) -> Array:
    """Returns the cleaned series: filtered and censored with a band, and neither without one."""
    series, confounds = detrend(bridge(series, kept)), detrend(bridge(confounds, kept))
    times = np.flatnonzero(kept) - np.argmax(kept)
    if band is None:
        return residual(series, confounds, times)
    return residual(ideal_filter(series, band, tr)[times], ideal_filter(confounds, band, tr)[times])


def amplitudes(series: Array, band: Band, tr: float) -> tuple[Array, Array]:
    """Returns the ALFF and the fALFF of each voxel."""
    padded, passed = bins(len(series), band, tr)
    amplitude = 2 * np.abs(fft.rfft(detrend(series), padded, axis=0)) / len(series)
    return amplitude[passed].mean(axis=0), amplitude[passed].sum(axis=0) / amplitude[1:].sum(axis=0)


def mid_ranks(series: Array) -> Array:
    return np.asarray(stats.rankdata(series.T, axis=1), dtype=np.float32)


def ranks(series: Array) -> Array:
    """Gives the same ranks as `mid_ranks` if there are no ties, and is several times as fast."""
    order = np.argsort(np.ascontiguousarray(series.T), axis=1)
    result = np.empty(order.shape, np.float32)
    np.put_along_axis(result, order, np.arange(1, len(series) + 1, dtype=np.float32), axis=1)
    return result


def reho(ranks: Array, mask: Array, neighbours: int) -> Array:
    """Returns each voxel's regional homogeneity. `ranks` has a row for each voxel of the mask."""
    count, volumes = ranks.shape
    index = np.full(np.array(mask.shape) + 2, count)
    index[1:-1, 1:-1, 1:-1][mask] = np.arange(count)
    ranks = np.vstack([ranks - (volumes + 1) / 2, np.zeros(volumes, ranks.dtype)])
    voxels = np.argwhere(mask)
    sums, k = np.zeros_like(ranks[:-1]), np.zeros(count)
    for step in product([-1, 0, 1], repeat=3):
        if np.count_nonzero(step) <= {7: 1, 19: 2, 27: 3}[neighbours]:
            near = index[tuple((voxels + 1 + step).T)]
            sums += ranks[near]
            k += near < count
    concordance = 12 * np.einsum("vt,vt->v", sums, sums) / (k**2 * (volumes**3 - volumes))
    inner = ((voxels > 0) & (voxels < np.array(mask.shape) - 1)).all(axis=1)
    return np.asarray(concordance * inner)


def seed_map(series: Array, seed: Array) -> Array:
    u, s, vt = np.linalg.svd(series[:, seed] - series[:, seed].mean(axis=0), full_matrices=False)
    signal = u[:, 0] * s[0] / np.sqrt(seed.sum()) * np.sign(vt[0].sum())
    design = np.column_stack([signal, np.ones(len(signal))])
    return np.asarray(np.linalg.pinv(design)[0].astype(series.dtype) @ series)


def region_means(values: Array, labels: Array) -> Array:
    """Averages each region's voxels, which lie along the last axis and have these `labels`."""
    members = labels[:, None] == np.unique(labels[labels > 0])
    return np.asarray(values @ (members / members.sum(axis=0)).astype(values.dtype))


def lower(matrix: Array, diagonal: bool = False) -> Array:
    return np.asarray(matrix[np.tril_indices(len(matrix), 0 if diagonal else -1)])


def fisher_z(series: Array) -> Array:
    return np.asarray(np.arctanh(lower(np.corrcoef(series.T))))


def density(values: Array, points: int) -> Array:
    values = values[np.abs(values - values.mean()) <= 2.58 * values.std(ddof=1)]
    spread = np.median(np.abs(values - np.median(values))) / 0.6745 or np.ptp(values)
    h = spread * (4 / (3 * len(values))) ** 0.2 or 1.0
    grid = np.linspace(values.min() - 3 * h, values.max() + 3 * h, points)
    z = grid[:, None] / h - values / h
    estimate = np.exp(-0.5 * z * z).mean(axis=1) / (h * np.sqrt(2 * np.pi))
    estimate[estimate <= 0] = np.finfo(float).eps
    return np.asarray(estimate / estimate.sum())


def kl_similarity(values: Array, labels: Array, points: int = 256) -> Array:
    values, labels = values[labels > 0].astype(float), labels[labels > 0]
    p = np.array([density(values[labels == label], points) for label in np.unique(labels)])
    cross = p @ np.log(p).T
    return lower(np.exp(cross + cross.T - np.diag(cross) - np.diag(cross)[:, None]))
