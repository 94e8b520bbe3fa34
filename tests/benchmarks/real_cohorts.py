"""Public cohorts, read from the folder that ORCHESTRATOR_TEST_DATA names."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from cohorts import Cohort
from numpy.typing import NDArray


class RealCohort(Cohort):
    """The features are standardised once, so that every tool starts from the same numbers."""

    def __init__(self, name: str, people: pd.DataFrame, features: NDArray[Any]) -> None:
        """`people` has a row for each row of `features`, with the site, case, age and sex."""
        features = np.asarray(features, np.float64)
        complete = np.isfinite(features).all(axis=1) & people.notna().all(axis=1).to_numpy()
        people, features = people[complete], features[complete]
        order = np.argsort(people["site"].to_numpy(), kind="stable")
        people, features = people.iloc[order], features[order][:, features.std(0) > 0]
        super().__init__(people.groupby("site").size().tolist(), [features.shape[1]])
        self.name = name
        self.standardised = ((features - features.mean(0)) / features.std(0)).astype(np.float32)
        self.labels = people["case"].to_numpy(bool)
        self.covariates = np.column_stack([people["age"], pd.factorize(people["sex"])[0]])

    @property
    def title(self) -> str:
        return f"{self.name}, {super().title}"

    def features(self, modality: int = 0) -> NDArray[np.float32]:
        return np.asarray(self.standardised)


def folder() -> Path:
    if "ORCHESTRATOR_TEST_DATA" not in os.environ:
        sys.exit("set ORCHESTRATOR_TEST_DATA to the folder of the public cohorts")
    return Path(os.environ["ORCHESTRATOR_TEST_DATA"])


def people(site: Any, case: "pd.Series[bool]", age: Any, sex: Any) -> pd.DataFrame:
    return pd.DataFrame({"site": site, "case": case, "age": age, "sex": sex})


def abide_people(ids: list[str]) -> pd.DataFrame:
    table = pd.read_csv(folder() / "abide1/Phenotypic_V1_0b_preprocessed1.csv")
    rows = table.set_index("FILE_ID").loc[ids]
    return people(rows["SITE_ID"], rows["DX_GROUP"] == 1, rows["AGE_AT_SCAN"], rows["SEX"])


def abide_freesurfer(name: str, *patterns: str) -> RealCohort:
    files = [file for p in patterns for file in sorted((folder() / "abide1/freesurfer").glob(p))]
    table = pd.concat([pd.read_csv(file, sep="\t", index_col=0) for file in files], axis=1)
    table = table.loc[:, ~table.columns.duplicated()]
    return RealCohort(name, abide_people(table.index.tolist()), table.to_numpy())


def abide_connectivity() -> RealCohort:
    files = sorted((folder() / "abide1/rois_aal").glob("*.gz"))
    matrices = np.array([np.corrcoef(np.loadtxt(file).T) for file in files])
    rows, columns = np.tril_indices(116, -1)
    edges = matrices[:, rows, columns]
    ids = [file.name.removesuffix("_rois_aal.1D.gz") for file in files]
    return RealCohort("ABIDE connectivity", abide_people(ids), np.arctanh(np.nan_to_num(edges)))


def cobre_connectivity() -> RealCohort:
    table = pd.read_csv(folder() / "cobre/Target.csv")
    features = np.load(folder() / "cobre/COBRE_features.npz")["a"]
    rows = people("COBRE", table["Cat"] == 1, table["Age"], table["Gen"])
    return RealCohort("COBRE connectivity", rows, features)


def cobre_volumes() -> RealCohort:
    volumes = pd.read_csv(folder() / "cobre/COBRE_t1.csv")
    table = pd.read_csv(folder() / "cobre/Target.csv").merge(volumes, on="ID")
    rows = people("COBRE", table["Cat"] == 1, table["Age"], table["Gen"])
    return RealCohort("COBRE volumes", rows, table[["GMV", "WMV", "CSF"]].to_numpy())


def schizophrenia() -> RealCohort:
    table = pd.read_csv(folder() / "mlmh_schizophrenia/Chapter_19_data.csv")
    rows = people("MLMH", table["Diagnosis"] == "sz", table["Age"], table["Gender"])
    return RealCohort("MLMH schizophrenia", rows, table.iloc[:, 4:].to_numpy())


def fcon1000() -> RealCohort:
    """The cohort has no diagnosis, so the class is sex."""
    table = pd.read_csv(folder() / "fcon1000/fcon1000.csv")
    rows = people(table["site"], table["sex"] == 1, table["age"], 0)
    return RealCohort("fcon1000 sex", rows, table.iloc[:, 3:-2].to_numpy())


def depression() -> RealCohort:
    table = pd.read_csv(folder() / "depression/openneuro_main.csv")
    rows = people(table["site"], table["group"] != "HC", table["age"], table["sex"])
    return RealCohort("depression thickness", rows, table.iloc[:, 2:-3].to_numpy())


READERS: list[Callable[[], Cohort]] = [
    lambda: abide_freesurfer("ABIDE thickness", "?h.aparc_table_thickness.tsv"),
    lambda: abide_freesurfer("ABIDE anatomy", "?h.aparc_table_*.tsv", "aseg_table.tsv"),
    abide_connectivity,
    cobre_connectivity,
    cobre_volumes,
    schizophrenia,
    fcon1000,
    depression,
    # This synthetic cohort is about as correlated as the real tables.
    lambda: Cohort([171] * 3, [280], case_share=0.4, shared=0.6),
]
