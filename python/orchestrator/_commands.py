"""The program's commands as functions."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ._inputs import Inputs
from ._program import PathLike, execute
from ._results import Results
from ._splits import SUBJECT, Splits
from ._tables import read_table

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Unpack

Workflow = PathLike | Mapping[str, Any]
"""A TOML file, or a dict with the same keys, in which data may stand in place of a file's path."""


class RunOptions(TypedDict, total=False):
    """The program's options of the same names, and whether progress is shown."""

    data: PathLike | None
    store: PathLike | None
    store_limit: str | None
    threads: int | None
    memory: str | None
    identity: PathLike | None
    progress: bool


class Text(str):
    """Text that a notebook shows line by line, without quotation marks."""

    def __repr__(self) -> str:
        return self.rstrip()


def check(workflow: Workflow, **options: Unpack[RunOptions]) -> str:
    """Describes the cohort and the size of the work, or raises `InputError` with every fault."""
    return Text(_run("check", workflow, options).decode())


def submit(
    workflow: Workflow, out: PathLike | None = None, **options: Unpack[RunOptions]
) -> Results:
    """Runs a workflow. The results go to `out`, by default `results` beside the workflow."""
    beside = Path() if isinstance(workflow, Mapping) else Path(workflow).parent
    folder = beside / "results" if out is None else Path(out)
    _run("submit", workflow, {**options, "out": folder})
    return Results(folder)


def load(folder: PathLike) -> Results:
    """Opens the results of an earlier run."""
    return Results(Path(folder))


def extract(
    workflow: Workflow,
    out: PathLike | None = None,
    *,
    model: str | None = None,
    maps: bool = False,
    **options: Unpack[RunOptions],
) -> dict[str, pd.DataFrame]:
    """Each modality's features, with a row for each subject, indexed by site and id.

    With `model`, they are the features after that model's steps. The files are kept only if `out`
    names a folder.
    """
    import numpy as np
    import pandas as pd

    if maps and out is None:
        raise ValueError("`maps` writes files, so it needs `out`")
    with tempfile.TemporaryDirectory() as scratch:
        given = {**options, "out": scratch if out is None else out, "model": model, "maps": maps}
        frames = {}
        for array in map(Path, os.fsdecode(_run("extract", workflow, given)).splitlines()):
            subjects = read_table(array.with_suffix(".subjects.tsv").read_bytes())
            features = read_table(array.with_suffix(".features.tsv").read_bytes())
            index = pd.MultiIndex.from_frame(subjects[SUBJECT])
            columns = pd.Index(features["feature"])
            frames[array.stem] = pd.DataFrame(np.load(array), index, columns, copy=False)
        return frames


def predict(
    model: PathLike,
    cohort: Workflow | pd.DataFrame,
    *,
    new_site: Literal["adapt", "calibrate", "none"] | None = None,
    case_share: float | Mapping[str, float] | None = None,
    calibration_controls: int | None = None,
    without: Sequence[str] = (),
    accept_far: Sequence[str] = (),
    **options: Unpack[RunOptions],
) -> pd.DataFrame:
    """Scores new subjects, given as a table or as a workflow, with a saved model."""
    shares: object = case_share
    if isinstance(case_share, Mapping):
        shares = [f"{site}={share}" for site, share in case_share.items()]
    given = {
        **options,
        "new_site": new_site,
        "case_share": shares,
        "calibration_controls": calibration_controls,
        "without": without,
        "accept_far": accept_far,
    }
    return read_table(_run("predict", cohort, given, before=[model]))


def splits(
    workflow: Workflow,
    evaluation: str | None = None,
    *,
    model: str | None = None,
    **options: Unpack[RunOptions],
) -> Splits:
    """The splits of an evaluation, as a `cv` object for scikit-learn.

    `evaluation` may be left out if there is only one. The subjects are those of `model`, by
    default the workflow's first.
    """
    given = {**options, "evaluation": evaluation, "model": model}
    return Splits(read_table(_run("splits", workflow, given)))


def demo(study: str = "lei", folder: PathLike | None = None, *, progress: bool = True) -> Results:
    """Writes a synthetic consortium in the shape of a published study, and analyses it."""
    place = Path(f"orchestrator-demo-{study.lower()}" if folder is None else folder)
    execute("demo", [study], {"dir": place}, progress=progress)
    return Results(place / "results")


def _run(
    command: str,
    source: Workflow | pd.DataFrame,
    options: Mapping[str, Any],
    before: Sequence[PathLike] = (),
) -> bytes:
    """Runs a command whose last operand is `source`, which may be in memory."""
    options = dict(options)
    progress = options.pop("progress", True)
    if isinstance(source, str | os.PathLike):
        return execute(command, [*before, source], options, progress=progress)
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(Path(scratch))
        operand: PathLike
        if isinstance(source, Mapping):
            operand, text = "-", inputs.workflow(source)
        else:
            operand, text = inputs.file(source, ("cohort",)), ""
        output = execute(
            command,
            [*before, operand],
            options,
            stdin=text,
            progress=progress,
            reword=inputs.reword,
        )
        if command == "submit" and inputs.reword_results(options["out"]):
            execute("report", [options["out"]], {}, progress=False)
        return output
