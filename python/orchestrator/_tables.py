"""Reads the tables that the program writes."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

NAMES = ["evaluation", "model", "modality", "feature", "train", "test", "site", "id", "group"]
"""The columns that stay text even where they look like numbers, as the id `007` does."""


def read_table(content: bytes) -> pd.DataFrame:
    import pandas as pd

    frame = pd.read_csv(
        io.BytesIO(content),
        sep="\t",
        dtype=dict.fromkeys(NAMES, str),
        na_values=["n/a"],
        keep_default_na=False,
        low_memory=False,
    )
    # The program puts an apostrophe before text that a spreadsheet would take for a formula.
    if b"'" in content:
        frame = frame.replace(r"^'", "", regex=True).rename(columns=_without_apostrophe)
    return frame


def _without_apostrophe(name: str) -> str:
    return name.removeprefix("'")
