"""Writes surfaces/: small files in every surface format, and what NumPy and SciPy make of them.

    python tests/reference/surface_features.py

nibabel writes all the files. With ORCHESTRATOR_TEST_DATA set, this also writes nibabel's checksums
of the real surface files.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import image_formulas as formulas
import nibabel
import numpy as np
from image_formulas import Array
from scipy import linalg, spatial, stats

nib: Any = nibabel
FOLDER = Path(__file__).with_name("surfaces")
RANDOM = np.random.default_rng(0)
VERTICES, VOLUMES, TR, BAND = 80, 32, 2.0, (0.02, 0.15)
SIDES = {"lh": "CortexLeft", "rh": "CortexRight"}
NAMES = ["unknown", "front", "back", "top"]
VOXELS = np.array([[1, 1, 1], [2, 1, 1], [1, 2, 1]])


def make_mesh() -> tuple[Array, Array]:
    """Returns an uneven ellipsoid, whose vertices run from the top to the bottom."""
    z = 1 - (2 * np.arange(VERTICES) + 1) / VERTICES
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(VERTICES)
    unit = np.column_stack([np.cos(angle), np.sin(angle), z]) * np.sqrt(1 - np.c_[z, z, 0 * z] ** 2)
    return (unit * [15, 25, 20]).astype(np.float32), spatial.ConvexHull(unit).simplices


POINTS, TRIANGLES = make_mesh()
# The medial wall is larger on the right, and the atlas's regions differ between the sides.
CORTEX = np.stack([np.arange(VERTICES) < 74, np.arange(VERTICES) < 71])
KEYS = CORTEX * np.stack(
    [np.where(POINTS[:, 2] > top, 3, 1 + (POINTS[:, 1] < 0)) for top in (8, 12)]
)
LABELS = (KEYS + np.array([[0], [3]]))[CORTEX]


def save_gifti(name: str, side: str, arrays: list[Any], order: str = "little", **keys: Any) -> None:
    meta = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary=SIDES[side])
    image = nib.GiftiImage(darrays=arrays, meta=meta, **keys)
    encode = nib.gifti.gifti._data_tag_element

    # nibabel writes the byte order of the machine, so it is told of another machine.
    def in_order(data: Array, encoding: str, dtype: Any, ordering: int) -> Any:
        return encode(data, encoding, np.dtype(dtype).newbyteorder(order), ordering)

    with (
        mock.patch.object(sys, "byteorder", order),
        mock.patch.object(nib.gifti.gifti, "_data_tag_element", in_order),
    ):
        text = image.to_xml()
    assert f'Endian="{order.title()}Endian"'.encode() in text
    (FOLDER / name).write_bytes(text)
    for ours, theirs in zip(arrays, nib.load(FOLDER / name).darrays, strict=True):
        assert np.allclose(ours.data, theirs.data)


def brain_models(inside: Array) -> Any:
    axis = nib.cifti2.BrainModelAxis.from_mask
    left, right = (axis(inside[at], name) for at, name in enumerate(SIDES.values()))
    return left + right


def save_cifti(name: str, values: Array, first: Any, second: Any, order: str = "<") -> None:
    nib.Cifti2Image(values, (first, second)).to_filename(FOLDER / name)
    native = nib.Nifti2Image.from_filename(FOLDER / name, mmap=False)
    header = native.header.as_byteswapped(order)
    header.extensions = native.header.extensions
    nib.Nifti2Image(np.asarray(native.dataobj), None, header).to_filename(FOLDER / name)
    assert nib.Nifti2Image.from_filename(FOLDER / name).header.endianness == order
    assert np.array_equal(nib.load(FOLDER / name).get_fdata(), values)


def write_meshes_and_atlases() -> None:
    colours = np.array([[25, 5, 25, 0], [200, 0, 0, 0], [0, 200, 0, 0], [0, 0, 200, 0]])
    table = nib.gifti.GiftiLabelTable()
    for key, name in enumerate(NAMES):
        table.labels.append(nib.gifti.GiftiLabel(key, 0, 0, 0, 1))
        table.labels[-1].label = name
    array = nib.gifti.GiftiDataArray
    for at, side in enumerate(SIDES):
        points = POINTS + np.array([40 * at - 20, 0, 0], np.float32)
        nib.freesurfer.write_geometry(FOLDER / f"{side}.white", points, TRIANGLES, "created")
        mesh = [array(points, "pointset"), array(TRIANGLES.astype(np.int32), "triangle")]
        for part in mesh:
            part.ind_ord = at + 1  # The right hemisphere's arrays are stored by columns.
        save_gifti(f"hemi-{side[0].upper()}_white.surf.gii", side, mesh)
        nib.freesurfer.write_annot(FOLDER / f"{side}.atlas.annot", KEYS[at], colours, NAMES)
        labels = [array(KEYS[at].astype(np.int32), "label")]
        save_gifti(f"{side}.atlas.label.gii", side, labels, labeltable=table)
    names = ["???"] + [f"{side}_{name}" for side in SIDES for name in NAMES[1:]]
    axis = nib.cifti2.LabelAxis(["atlas"], {k: (n, (0, 0, 0, 1)) for k, n in enumerate(names)})
    # Unlike the data, this atlas includes the medial wall.
    everywhere = np.zeros((1, 2 * VERTICES), np.float32)
    everywhere[0, CORTEX.ravel()] = LABELS
    save_cifti("atlas.dlabel.nii", everywhere, axis, brain_models(CORTEX | True))


def smoothed(values: Array, fwhm: float) -> Array:
    """Diffuses values under the cotangent Laplacian of the triangles off the medial wall."""
    parts = []
    for inside, part in zip(CORTEX, np.split(values, [CORTEX[0].sum()]), strict=True):
        stiffness, mass = np.zeros((len(part), len(part))), np.zeros(len(part))
        for triangle in TRIANGLES[inside[TRIANGLES].all(axis=1)]:
            for a, b, c in (np.roll(triangle, turn) for turn in range(3)):
                u, v = POINTS[b] - POINTS[a], POINTS[c] - POINTS[a]
                twice_area = np.linalg.norm(np.cross(u, v))
                stiffness[[b, c], [c, b]] -= u @ v / twice_area / 2
                mass[a] += twice_area / 6
        laplacian = (stiffness - np.diag(stiffness.sum(axis=1))) / mass[:, None]
        parts.append(linalg.expm(-(fwhm**2) / (16 * np.log(2)) * laplacian) @ part)
    return np.concatenate(parts)


def of_maps() -> dict[str, Array]:
    thickness = (RANDOM.uniform(1, 4, CORTEX.shape).round(4) * CORTEX).astype(np.float32)
    values, expected = thickness[CORTEX], {}
    for at, side in enumerate(SIDES):
        nib.freesurfer.write_morph_data(FOLDER / f"{side}.thickness", thickness[at])
        for ending in ("mgh", "mgz"):
            image = nib.MGHImage(thickness[at, :, None, None], np.eye(4))
            nib.save(image, FOLDER / f"{side}.thickness.{ending}")
        for encoding in ("ASCII", "B64BIN", "B64GZ"):
            for order in ("little", "big"):
                array = nib.gifti.GiftiDataArray(thickness[at], "shape", encoding=encoding)
                save_gifti(f"{side}.{encoding}-{order}.shape.gii", side, [array], order)
                expected[f"{encoding}_{order}".lower()] = values
    scalars = nib.cifti2.ScalarAxis
    save_cifti("thickness.dscalar.nii", values[None], scalars(["a"]), brain_models(CORTEX))

    # This file is big-endian and has two maps. Its right hemisphere comes first, backward.
    backward = np.arange(len(values))[::-1]
    both = np.stack([-values, values]).astype(np.float64)[:, backward]
    save_cifti(
        "backward.dscalar.nii", both, scalars(["a", "b"]), brain_models(CORTEX)[backward], ">"
    )

    # This file's medial wall has vertices that the usual one lacks, and the other way round.
    other = CORTEX.copy()
    other[0, [3, 40, 75]] = [False, False, True]
    moved = np.where(CORTEX, thickness, 9)[other].astype(np.float32)
    save_cifti("other_wall.dscalar.nii", moved[None], scalars(["a"]), brain_models(other))
    shared = other[CORTEX]

    grid = np.array([[-3, 0, 0, 9], [0, 0, 2, -4], [0, -2.5, 0, 7], [0, 0, 0, 1]])
    volume = RANDOM.integers(1, 99, (3, 4, 5)).astype(np.int16)
    nib.save(nib.MGHImage(volume, grid), FOLDER / "volume.mgz")
    nib.save(nib.Nifti1Image((volume > 30).astype(np.uint8), grid), FOLDER / "volume_mask.nii.gz")

    means = formulas.region_means(values, LABELS)
    return expected | {
        **dict.fromkeys(["curv", "mgh", "mgz", "dscalar", "backward"], values),
        **dict.fromkeys(["by_annot", "by_label_gii", "by_dlabel"], means),
        **dict.fromkeys(["smoothed", "smoothed_cifti"], smoothed(values, 12)),
        "other_wall": formulas.region_means(values[shared], LABELS[shared]),
        "other_wall_masked": values[shared],
        "left": thickness[0, CORTEX[0]],
        "volume": volume[volume > 30],
    }


def reho(series: Array, rings: int) -> Array:
    edges = np.eye(VERTICES)
    edges[TRIANGLES, np.roll(TRIANGLES, 1, axis=1)] = 1
    reached = np.linalg.matrix_power(edges + edges.T, rings) > 0
    near = linalg.block_diag(*(reached[np.ix_(inside, inside)] for inside in CORTEX))
    sums = near @ (stats.rankdata(series, axis=0).T - (VOLUMES + 1) / 2)
    return np.asarray(12 * (sums**2).sum(axis=1) / (near.sum(axis=1) ** 2 * (VOLUMES**3 - VOLUMES)))


def of_runs() -> dict[str, Array]:
    shared = RANDOM.normal(0, 30, (VOLUMES, 7))[:, np.r_[LABELS, [0] * len(VOXELS)]]
    dense = (1000 + shared + RANDOM.normal(0, 40, shared.shape)).astype(np.int16)
    cortex, times = dense[:, : len(LABELS)], nib.cifti2.SeriesAxis(0, TR, VOLUMES)
    thalamus = nib.cifti2.BrainModelAxis(
        "ThalamusLeft", VOXELS, affine=np.diag([2, 2, 2, 1]), volume_shape=(4, 4, 3)
    )
    save_cifti("bold.dtseries.nii", dense, times, brain_models(CORTEX) + thalamus)
    # The tests of `init` put their own values behind the header of a longer run.
    longer, axis = np.tile(cortex, (8, 1)), nib.cifti2.SeriesAxis(0, TR, 8 * VOLUMES)
    save_cifti("long.nii", longer, axis, brain_models(CORTEX))
    long = (FOLDER / "long.nii").rename(FOLDER / "long_run_header.bin")
    long.write_bytes(long.read_bytes()[: -longer.nbytes])
    whole = np.zeros((VOLUMES, *CORTEX.shape), np.int16)
    whole[:, CORTEX] = cortex
    for at, side in enumerate(SIDES):
        image = nib.MGHImage(whole[:, at].T[:, None, None], np.eye(4))
        nib.save(image, FOLDER / f"{side}.bold.mgz")
        maps = [
            nib.gifti.GiftiDataArray(it.astype(np.float32), "time series") for it in whole[:, at]
        ]
        save_gifti(f"hemi-{side[0].upper()}_bold.func.gii", side, maps)

    motion = np.round(RANDOM.normal(0, [0.05] * 3 + [0.001] * 3, (VOLUMES, 6)), 6)
    np.savetxt(FOLDER / "rp_bold.txt", motion, "%.6f")
    every = np.ones(VOLUMES, bool)

    def clean(series: Array, band: formulas.Band | None = BAND) -> Array:
        return formulas.clean(series.astype(float), motion, every, band, TR)

    means = formulas.region_means(cortex.astype(float), LABELS).astype(np.float32)
    models = brain_models(CORTEX)
    names = [f"{side}_{name}" for side in SIDES for name in NAMES[1:]]
    parcels = nib.cifti2.ParcelsAxis.from_brain_models(
        [(name, models[LABELS == label]) for label, name in enumerate(names, 1)]
    )
    save_cifti("bold.ptseries.nii", means, times, parcels)
    save_cifti("bold.pconn.nii", np.asarray(np.corrcoef(means.T), np.float32), parcels, parcels)

    alff, falff = formulas.amplitudes(clean(dense, None), BAND, TR)
    regional, one_ring = formulas.region_means(clean(cortex), LABELS), reho(clean(cortex), 1)
    amplitude = np.log(regional.std(axis=0))
    blurred = smoothed(cortex.T.astype(float), 10).T
    return {
        **dict.fromkeys(["fc_cifti", "fc_gifti", "fc_mgh"], formulas.fisher_z(regional)),
        **dict.fromkeys(["ptseries", "pconn"], formulas.fisher_z(means)),
        "fc_smoothed": formulas.fisher_z(formulas.region_means(clean(blurred), LABELS)),
        "dynamics": stats.zscore(amplitude, ddof=1),
        "alff": alff / alff.mean(),
        "falff": falff[: len(LABELS)],
        "reho": one_ring,
        "reho_two_rings": reho(clean(cortex), 2),
        "reho_smoothed": smoothed(one_ring / one_ring.mean(), 10),
        "seed": formulas.seed_map(clean(cortex), LABELS == 2),
    }


def checksum(path: Path) -> dict[str, Any]:
    """Sums a real file's numbers, each weighted by its place. A label counts by its name."""
    name, names = path.name, None
    if name.endswith(".annot"):
        values, _, listed = nib.freesurfer.read_annot(path)
        names = {key: label.decode() for key, label in enumerate(listed)}
    elif name.endswith(".thickness"):
        values = nib.freesurfer.read_morph_data(path)
    elif "." not in name:
        values = np.concatenate(nib.freesurfer.read_geometry(path))
    elif name.endswith(".gii"):
        image = nib.load(path)
        values = np.concatenate([array.data for array in image.darrays])
        names = image.labeltable.get_labels_as_dict() if image.darrays[0].intent == 1002 else None
    elif name.endswith(".dlabel.nii"):
        image = nib.load(path)
        values = image.get_fdata()[0].astype(int)
        names = {key: label for key, (label, _) in image.header.get_axis(0).label[0].items()}
    else:
        values = nib.load(path).get_fdata()
        values = values if name.endswith(".nii") else values.T
    values = values.ravel()
    weights = np.arange(len(values)) % 251 + 1
    if names:
        sums = {
            names[key]: int(weights[values == key].sum()) for key in set(values) if key in names
        }
        return {"count": len(values), "regions": dict(sorted(sums.items()))}
    terms = values.astype(float) * weights
    return {"count": len(values), "sum": terms.sum(), "size": np.abs(terms).sum()}


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_meshes_and_atlases()
    expected = of_maps() | of_runs()
    rounded = {name: [float(f"{it:.6g}") for it in values] for name, values in expected.items()}
    (FOLDER / "features.json").write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
    if root := os.environ.get("ORCHESTRATOR_TEST_DATA"):
        real = Path(root) / "surfaces"
        files = [it for it in sorted(real.glob("*/*")) if it.suffix != ".stats"]
        sums = {
            str(it.relative_to(real)): checksum(it) for it in files if "ptseries" not in it.name
        }
        (FOLDER / "real_formats.json").write_text(json.dumps(sums, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
