"""Cohorts of biobank size, and the memory of a run that has very many null scores."""

from functools import partial

import numpy as np
import peers
from cohorts import Cohort
from models import evaluation, model
from real import RELATIVE_C
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.svm import LinearSVC
from timing import Bench, Estimate, duration, figure, header, row

HARMONISE = '{ kind = "combat", covariates = ["age", "sex"] }, { kind = "standardize" }'


def megabytes_stored(bench: Bench) -> float:
    return sum(file.stat().st_size for file in bench.store.rglob("*")) / 2**20


def biobank(bench: Bench) -> None:
    title = "ComBat, scaling and ridge, leaving each site out, with the default outputs"
    header(title, "CPU time", "peak (MB)", "data (MB)", "store (MB)")
    for sites in (10, 100) if bench.full else (10,):
        cohort = Cohort([400] * sites, [200], shared=0.6, outputs=True)
        blocks = model('kind = "ridge"', HARMONISE) + evaluation(0, "", "leave-one-site-out")
        ours = bench.submit(cohort, blocks)
        sizes = ours.peak_megabytes, 4 * cohort.n * 200 / 2**20, megabytes_stored(bench)
        row(f"{cohort.title}, {sites} sites", duration(ours.cpu), *map(figure, sizes))


def tall(bench: Bench) -> None:
    """The peer is the fastest of scikit-learn's solvers for the same loss."""
    title = "5 × 5-fold search over the default grid"
    header(title, "ours", "peak (MB)", "scikit-learn", "speed-up")
    for subjects in (4000, 40_000):
        cohort = Cohort([subjects], [200], shared=0.6)
        features, labels = cohort.features(), cohort.labels
        cs = [c / float(features.var(0).sum()) for c in RELATIVE_C]
        balanced = {"class_weight": "balanced"}
        solvers = {
            "ridge": [
                [RidgeClassifier(1 / c, solver=solver, **balanced) for c in cs]
                for solver in ("cholesky", "lsqr")
            ],
            "logistic": [
                [LogisticRegression(C=c, solver=solver, **balanced) for c in cs]
                for solver in ("lbfgs", "newton-cholesky")
            ],
            "svm": [[LinearSVC(C=c, loss="hinge", **balanced) for c in cs]],
        }
        splits = peers.nested_k_fold(labels, 5)
        for kind, grids in solvers.items():
            if not bench.wants(title := f"`{kind}`, {cohort.title}"):
                continue
            ours = bench.submit(cohort, model(f'kind = "{kind}"') + evaluation(0, "folds = 5"))
            cells = [title, duration(ours.cpu), figure(ours.peak_megabytes), "", ""]
            if bench.peers:
                measure = partial(peers.estimators, features=features, labels=labels, splits=splits)
                best: Estimate = min(map(measure, grids), key=lambda peer: peer.seconds)
                cells[3:] = [str(best), figure(best.seconds / ours.cpu)]
            row(*cells)


def nulls(bench: Bench) -> None:
    header("transfer with 10,000 permutations, `--memory 300M`", "CPU time", "peak (MB)")
    cohort = Cohort([30] * 20, [100])
    blocks = model('kind = "ridge", class_weight = "none"') + evaluation(10_000, "", "transfer")
    ours = bench.submit(cohort, blocks, "--memory", "300M")
    row(f"{cohort.title}, 20 sites", duration(ours.cpu), figure(ours.peak_megabytes))


def starter(bench: Bench) -> None:
    """The workflow is the one that `init` writes, with any permutations that it leaves off on."""
    header("`init`'s workflow, with 1,000 permutations", "CPU time", "peak (MB)")
    cohort, data = Cohort([167, 167, 166], [300], 0.45, shared=0.6), bench.folder / "starter"
    data.mkdir(parents=True, exist_ok=True)
    names = ["id", "site", "diagnosis", "age", "sex", *(f"lh_{j}_volume" for j in range(300))]
    lines = ["\t".join(names)]
    for subject, features in enumerate(np.char.mod("%.4f", cohort.features() + 20)):
        (age, sex), case = cohort.covariates[subject], cohort.labels[subject]
        person = f"p{subject}", f"s{cohort.sites[subject]}", "patient" if case else "control"
        lines.append("\t".join([*person, str(age), "FM"[int(sex)], *features]))
    (data / "cohort.tsv").write_text("\n".join(lines) + "\n")
    workflow = data / "workflow.toml"
    workflow.unlink(missing_ok=True)
    bench.run("init", data, "--out", workflow)
    workflow.write_text(workflow.read_text().replace("# permutations", "permutations"))
    submit = ["submit", str(workflow), "--out", str(bench.folder / "results")]
    ours = bench.launch([*submit], cohort.site_names, ["--threads", "1"], cached=False)
    row(f"{cohort.title}, 3 sites", duration(ours.cpu), figure(ours.peak_megabytes))
