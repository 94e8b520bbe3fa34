"""Times `orchestrator extract` on surface files beside nibabel and NumPy, on one thread.

    python tests/benchmarks/surfaces.py target/release/orchestrator [WORD ...]

The options and our times are those of images.py. The peer goes through the same subjects, puts
their features into one matrix, and saves it. If it is slow, it stops after three seconds. The floor
is what any program with a cache of contents must do: read and hash each file once, and write the
matrix once. It parses and computes nothing.
"""

import base64
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import images  # This comes first, since it limits NumPy's threads and finds the formulas.

# isort: split
import image_formulas as formulas
import numpy as np
from blake3 import blake3
from image_formulas import Array
from images import BAND, RANDOM, Case, Features, nib
from scipy import sparse
from timing import Bench
from zlib_ng import zlib_ng

Cases = Iterator[tuple[list[Path], Case]]
VERTICES, VOXELS, VOLUMES, TR, PARCELS = 32492, 31870, 1200, 0.72, 400
SIDES = {"lh": "CortexLeft", "rh": "CortexRight"}


def cortex() -> Any:
    """Returns the 59,412 cortical vertices of fs_LR's size, without a medial wall."""
    axis = nib.cifti2.BrainModelAxis.from_surface
    left, right = (
        axis(np.arange(count), VERTICES, name)
        for count, name in zip((29696, 29716), SIDES.values(), strict=True)
    )
    return left + right


def dense_runs(folder: Path) -> Cases:
    inside = np.arange(91 * 109 * 91).reshape(91, 109, 91) < VOXELS
    models = cortex() + nib.cifti2.BrainModelAxis.from_mask(inside, "ThalamusLeft", np.eye(4))
    # Each parcel is made of several stretches of vertices, as a real one is.
    labels = np.arange(len(models)) // 20 % PARCELS + 1
    table = {key: (f"parcel_{key}" if key else "???", (0, 0, 0, 1)) for key in range(PARCELS + 1)}
    axes = (nib.cifti2.LabelAxis(["atlas"], table), models)
    nib.Cifti2Image(labels[None].astype(np.float32), axes).to_filename(folder / "atlas.dlabel.nii")
    files = [folder / f"{subject}.dtseries.nii" for subject in range(4)]
    for subject, file in enumerate(files):
        run = RANDOM.random((len(models), VOLUMES), np.float32)
        run += 10
        nib.Cifti2Image(run.T, (nib.cifti2.SeriesAxis(0, TR, VOLUMES), models)).to_filename(file)
        motion = RANDOM.normal(size=(VOLUMES, 6)) * ([0.02] * 3 + [3e-4] * 3)
        np.savetxt(folder / f"rp_{subject}.txt", motion)
    # A sparse product in single precision is the fastest way to the parcels' means.
    shares = (1 / np.bincount(labels)[labels]).astype(np.float32)
    averaging = sparse.csr_array((shares, (labels - 1, np.arange(len(labels)))))

    def network(file: Path) -> Features:
        means = (averaging @ np.asarray(nib.load(file).dataobj).T).T.astype(float)
        motion = formulas.friston(np.loadtxt(folder / f"rp_{file.name.split('.')[0]}.txt"))
        cleaned = formulas.clean(means, motion, np.ones(VOLUMES, bool), BAND, TR)
        return {"x": formulas.fisher_z(cleaned)}

    blocks = f"""[bold.rest]
path = "{{id}}.dtseries.nii"
confounds = "rp_{{id}}.txt"
regress = ["motion24"]
detrend = true
band = {list(BAND)}
[modality]
x = {{ kind = "connectivity", bold = "rest", atlas = "atlas.dlabel.nii" }}"""
    yield files, Case("cleaned connectivity", blocks, network)


def thickness(count: int) -> Array:
    return 1 + 3 * RANDOM.random(count, np.float32)


def dense_scalars(folder: Path) -> Cases:
    files = [folder / f"{subject}.dscalar.nii" for subject in range(1000)]
    first = thickness(len(cortex()))
    nib.Cifti2Image(first[None], (nib.cifti2.ScalarAxis(["a"]), cortex())).to_filename(files[0])
    header = files[0].read_bytes()[: -first.nbytes]
    for file in files:
        file.write_bytes(header + thickness(len(first)).tobytes())
    block = '[modality.x]\nkind = "voxels"\npath = "{id}.dscalar.nii"'
    yield files, Case("vertices", block, lambda file: {"x": np.asarray(nib.load(file).dataobj)[0]})


def hemispheres(ending: str, folder: Path) -> Cases:
    """The maps are 0 on the medial wall, as real ones are, and a mask leaves it out."""
    inside = np.arange(VERTICES) % 2000 >= 170
    both_inside = np.tile(inside, 2)

    def stored(values: Array) -> bytes:
        if ending == "mgh":
            return bytes(values.astype(">f4").tobytes())
        return base64.b64encode(zlib_ng.compress(values.tobytes(), 2))

    for side in SIDES:
        if ending == "mgh":
            image = nib.MGHImage(np.ones((VERTICES, 1, 1), np.float32), np.eye(4)).to_bytes()
            before, after = image[:284], image[284 + 4 * VERTICES :]
        else:
            text = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(thickness(VERTICES))]).to_xml()
            before, after = text[: text.index(b"<Data>") + 6], text[text.index(b"</Data>") :]
        for name in ["cortex", *range(1000)]:
            values = np.ones(VERTICES, np.float32) if name == "cortex" else thickness(VERTICES)
            (folder / f"{name}.{side}.{ending}").write_bytes(
                before + stored(values * inside) + after
            )

    def both(left: Path) -> Features:
        pair = [nib.load(left.with_name(left.name.replace("lh", side))) for side in SIDES]
        maps = [np.asarray(it.dataobj) if ending == "mgh" else it.darrays[0].data for it in pair]
        return {"x": np.concatenate(maps, dtype=np.float32).ravel()[both_inside]}

    block = (
        f'[modality.x]\nkind = "voxels"\npath = "{{id}}.?h.{ending}"\nmask = "cortex.?h.{ending}"'
    )
    yield [folder / f"{n}.lh.{ending}" for n in range(1000)], Case("vertices", block, both)


def statistics(folder: Path) -> Cases:
    """Writes files as long as FreeSurfer's, whose first 60 lines are comments."""
    comments = "# TableCol  1 FieldName Structure Name and what else FreeSurfer says\n" * 60
    columns = "StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv GausCurv FoldInd"
    segments = "".join(f"{n} {n} 6790 7212.6 Structure-{n} 35.8837\n" for n in range(45))
    aseg = "# ColHeaders Index SegId NVoxels Volume_mm3 StructName normMean\n" + segments
    for subject in range(5000):
        stats = folder / str(subject) / "stats"
        stats.mkdir(parents=True)
        size = f"# Measure ICV, eTIV, Intracranial Volume, {1_500_000 + subject}, mm^3\n"
        (stats / "aseg.stats").write_text(comments + size + aseg)
        for side in SIDES:
            rows = "".join(
                f"region{n:<34} 1181 831 2297 {value:.3f} 0.428 0.116 0.024 11\n"
                for n, value in enumerate(thickness(34).tolist())
            )
            (stats / f"{side}.aparc.stats").write_text(f"{comments}# ColHeaders {columns}\n{rows}")

    def read(home: Path) -> Features:
        files = [home / "stats" / f"{side}.aparc.stats" for side in SIDES]
        return {"x": np.concatenate([np.loadtxt(file, usecols=4) for file in files])}

    block = '[modality.x]\nkind = "freesurfer"\npath = "{id}"\nmeasure = "thickness"'
    yield [folder / str(subject) for subject in range(5000)], Case("thickness", block, read)


def time_peer(bench: Bench, files: list[Path], case: Case) -> float:
    saved = bench.folder / "peer.npy"
    width = len(case.peer(files[0])["x"])
    os.sync()
    start = time.process_time()
    matrix = np.empty((len(files), width), np.float32)
    done = 0
    while done < len(files) and time.process_time() < start + 3:
        matrix[done] = case.peer(files[done])["x"]
        done += 1
    np.save(saved, matrix[:done])
    seconds = time.process_time() - start
    images.check(bench, case, "x", matrix[:done])
    saved.unlink()
    return seconds / done


def time_floor(bench: Bench) -> float:
    inputs = [str(path) for path in (bench.folder / "data").rglob("*") if path.is_file()]
    block, copy = memoryview(bytearray(1 << 18)), bench.folder / "floor.npy"
    size = (bench.folder / "out/x.npy").stat().st_size
    os.sync()
    start = time.process_time()
    for path in inputs:
        hasher, file = blake3(), os.open(path, os.O_RDONLY)
        while count := os.readv(file, [block]):
            hasher.update(block[:count])
        hasher.digest()
        os.close(file)
    with copy.open("wb", buffering=0) as output:
        for written in range(0, size, len(block)):
            output.write(block[: size - written])
    seconds = time.process_time() - start
    copy.unlink()
    return seconds


def of_all_subjects(bench: Bench, files: list[Path], case: Case) -> tuple[float, str]:
    """The peer's time and the floor for each subject, each the best of three tries."""
    peer = min(time_peer(bench, files, case) for _ in range(3))
    return peer, f"{min(time_floor(bench) for _ in range(3)) / len(files):.3g}"


if __name__ == "__main__":
    images.main(
        {
            "91,282 × 1,200 dense series": dense_runs,
            "1,000 dscalar maps": dense_scalars,
            "1,000 pairs of GIFTI maps": partial(hemispheres, "shape.gii"),
            "1,000 pairs of MGH maps": partial(hemispheres, "mgh"),
            "5,000 FreeSurfer folders": statistics,
        },
        of_all_subjects,
        "floor",
    )
