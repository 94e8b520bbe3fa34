"""Runs `orchestrator` from Python, with data frames going in and coming out.

Every number comes from the `orchestrator` program, which this package starts as a child process.
NumPy, pandas and nibabel are imported only once something needs them, so that a call takes hardly
longer than the same command in a shell. Start reading at `_commands.py`.
"""

from ._commands import check, demo, extract, load, predict, splits, submit
from ._program import Error, InputError
from ._results import Results
from ._splits import Splits

run = submit

__all__ = [
    "Error",
    "InputError",
    "Results",
    "Splits",
    "check",
    "demo",
    "extract",
    "load",
    "predict",
    "run",
    "splits",
    "submit",
]
