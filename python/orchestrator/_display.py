"""Shows the program's progress and warnings, in a notebook or on standard error."""

from __future__ import annotations

import html
import re
import sys
from typing import Any


class Display:
    """In a notebook, progress is one bar that is redrawn. Warnings are shown even when quiet."""

    def __init__(self, progress: bool) -> None:
        self._progress = progress
        self._bar: Any = None

    def show(self, line: str) -> None:
        percent = re.match(r"(\d+) %", line)
        if percent and self._progress and _is_notebook():
            bar = f'<progress max="100" value="{percent[1]}"></progress> {html.escape(line)}'
            self._draw(bar)
        elif self._progress or line.startswith("warning: "):
            print(line, file=sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._draw("")

    def _draw(self, markup: str) -> None:
        content = {"text/html": markup}
        if self._bar is None:
            self._bar = sys.modules["IPython.display"].display(content, raw=True, display_id=True)
        else:
            self._bar.update(content, raw=True)


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return hasattr(shell, "kernel") and "IPython.display" in sys.modules
