"""Writes one time series, one matrix and one label list with pandas, NumPy, SciPy and h5py.

The tests of `crates/imaging` imitate these writers to try many more values, and hold each imitation
against the file that is written here. `regional_files.R` does the same for R.
"""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse

FOLDER = Path(__file__).parent / "regional"
LABELS = [2101, 2001, 7]
NAMES = ["Left Insula", "Vermis 9", "Cingulate Gyrus, anterior"]
SERIES = np.array([[(3 * t * t + 5 * r + t * r) % 11 / 4 - 1 for r in range(3)] for t in range(6)])
SERIES[0] = np.nan
COUNTS = np.array([[0, 328, 81], [328, 0, 6], [81, 6, 0]])


def write_text() -> None:
    for name, values in [("series", SERIES), ("counts", COUNTS)]:
        pd.DataFrame(values).to_csv(FOLDER / f"{name}-pandas.txt")
        frame = pd.DataFrame(values, columns=np.array(LABELS, dtype=float))
        frame.to_csv(FOLDER / f"{name}-nilearn.txt", index=False)
        frame = pd.DataFrame(values, columns=NAMES).reset_index()
        frame.to_csv(FOLDER / f"{name}-pandas-reset.txt", sep="\t", index=False, na_rep="n/a")
        np.savetxt(FOLDER / f"{name}-numpy.txt", values)
    pd.Series(NAMES).to_csv(FOLDER / "names-pandas.txt")
    pd.Series(NAMES).to_csv(FOLDER / "names-pandas-bare.txt", index=False)


def write_arrays() -> None:
    np.save(FOLDER / "series.npy", np.asfortranarray(SERIES.astype(">f4")))
    np.savez_compressed(FOLDER / "series.npz", series=SERIES, tr=2.0)
    io.savemat(FOLDER / "series.mat", {"ROISignals": SERIES, "n": np.int32(3)}, do_compression=True)
    np.save(FOLDER / "counts.npy", COUNTS[np.newaxis].astype(np.int32))
    io.savemat(FOLDER / "counts-int32.mat", {"c": COUNTS.astype(np.int32), "note": "text"})
    io.savemat(FOLDER / "counts-sparse.mat", {"c": sparse.csc_matrix(COUNTS.astype(float))})
    io.savemat(FOLDER / "counts-struct.mat", {"result": {"kind": "tracts", "c": COUNTS}})
    targets = np.array(["Grey Matter", *NAMES], dtype=object)
    conn = {"names": np.array(NAMES, dtype=object), "names2": targets, "DOF": 28.0}
    io.savemat(FOLDER / "counts-conn.mat", {"Z": np.column_stack([[0.5] * 3, COUNTS]), **conn})


def write_version_7_3() -> None:
    """Imitates MATLAB: a header in HDF5's user block, reversed axes and a class attribute."""
    path = FOLDER / "series-7.3.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        data = file.create_dataset("ROISignals", data=SERIES.T, compression="gzip")
        data.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write_text()
    write_arrays()
    write_version_7_3()
