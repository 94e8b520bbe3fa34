"""Synthetic cohorts, as files for the program and as arrays for its peers."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
FACTORS = 20


@dataclass
class Cohort:
    """Features are noise, plus shared factors of falling strength, site, age and diagnosis."""

    # The subjects of each site.
    sizes: list[int]
    # The features of each modality; they are called m0, m1 and so on.
    widths: list[int]
    case_share: float = 0.5
    # The share of the variance that the shared factors hold.
    shared: float = 0.2
    # The distance between the class means, in standard deviations of the noise.
    signal: float = 2.0
    # The powers of ten that the features' units span.
    decades: float = 0.0
    # If given, the one modality is tangent connectivity from this many volumes.
    volumes: int = 0
    # Whether the models are saved and their weights mapped, which no peer does.
    outputs: bool = False
    written: Path | None = field(default=None, init=False)

    @property
    def n(self) -> int:
        return sum(self.sizes)

    @property
    def title(self) -> str:
        return f"{self.n:,} × {self.widths[0]:,}"

    @property
    def site_names(self) -> list[str]:
        return [f"s{site}" for site in range(len(self.sizes))]

    @cached_property
    def sites(self) -> Indices:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def labels(self) -> NDArray[np.bool_]:
        rng = np.random.default_rng(1)
        return np.concatenate([rng.permutation(n) < n * self.case_share for n in self.sizes])

    @cached_property
    def permuted(self) -> NDArray[np.bool_]:
        rng = np.random.default_rng(2)
        by_site = np.split(self.labels, np.cumsum(self.sizes)[:-1])
        return np.concatenate([rng.permutation(labels) for labels in by_site])

    @cached_property
    def covariates(self) -> Floats:
        """Age and sex."""
        rng = np.random.default_rng(3)
        return np.column_stack([rng.uniform(18, 65, self.n).round(1), rng.integers(0, 2, self.n)])

    def features(self, modality: int = 0) -> NDArray[np.float32]:
        rng, width = np.random.default_rng([4, modality]), self.widths[modality]
        strengths = 1 / np.arange(1, FACTORS + 1)
        strengths *= self.shared / (1 - self.shared) / strengths.sum()
        scores = np.column_stack(
            [
                rng.normal(size=(self.n, FACTORS)) * np.sqrt(strengths),
                0.2 * np.eye(len(self.sizes))[self.sites],
                (self.covariates[:, 0] - 40) / 100,
                # More features hide a signal of the same length, so it grows with their number.
                self.labels * self.signal * max(1, width / self.n) ** 0.25 / np.sqrt(width),
            ]
        )
        loadings = rng.standard_normal((scores.shape[1], width), np.float32)
        features = rng.standard_normal((self.n, width), np.float32)
        for rows in np.array_split(np.arange(self.n), self.n // 256 + 1):
            features[rows] += scores[rows].astype(np.float32) @ loadings
        features *= np.logspace(0, self.decades, width, dtype=np.float32)
        return features

    def series(self, subject: int) -> Floats:
        regions = self.widths[0]
        mixing = np.random.default_rng(5).normal(size=(FACTORS, regions))
        rng = np.random.default_rng([6, subject])
        mixing += 0.5 * rng.normal(size=mixing.shape)
        networks = rng.normal(size=(self.volumes, FACTORS)) @ mixing / 4
        return np.asarray(networks + rng.normal(size=networks.shape))

    def write(self, folder: Path, blocks: str) -> Path:
        """Writes the data, unless they are there, and a workflow that ends with `blocks`."""
        if self.written != folder:
            folder.mkdir(parents=True, exist_ok=True)
            self.write_data(folder)
            self.written = folder
        sites = ", ".join(f'"{site}"' for site in self.site_names)
        text = 'name = "benchmark"\nseed = 1\n[cohort]\ntable = "subjects.tsv"\nid = "id"\n'
        text += f'site = "site"\nlabel = "label"\ncase = 1\ncontrol = 0\nsites = [{sites}]\n'
        if not self.outputs:
            text += "[outputs]\nmodels = false\nweights = false\nsite_predictability = false\n"
        for modality in range(len(self.widths)):
            source = f'kind = "array"\npath = "m{modality}.npy"\nsubjects = "subjects.tsv"'
            if self.volumes:
                source = 'kind = "connectivity"\nmeasure = "tangent"\ntimeseries = "{id}.1D"'
            text += f"[modality.m{modality}]\n{source}\n"
        (folder / "workflow.toml").write_text(text + blocks)
        return folder / "workflow.toml"

    def write_data(self, folder: Path) -> None:
        lines = ["id\tsite\tlabel\tage\tsex"]
        for subject, (age, sex) in enumerate(self.covariates):
            site, label = self.sites[subject], int(self.labels[subject])
            lines.append(f"p{subject}\ts{site}\t{label}\t{age}\t{'FM'[int(sex)]}")
            if self.volumes:
                np.savetxt(folder / f"p{subject}.1D", self.series(subject), "%.5f", "\t")
        (folder / "subjects.tsv").write_text("\n".join(lines) + "\n")
        if not self.volumes:
            for modality in range(len(self.widths)):
                np.save(folder / f"m{modality}.npy", self.features(modality))
