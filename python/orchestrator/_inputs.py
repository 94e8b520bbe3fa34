"""Turns a dict into a workflow's text, and the data frames, arrays and images in it into files."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` without an import: no value is of a class whose module was never loaded."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


class Inputs:
    """Writes the values that a workflow holds in memory into `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Each value is kept beside its file, so that no other object can take over its `id`.
        self._written: dict[int, tuple[object, Path]] = {}
        self._keys: dict[Path, str] = {}

    def workflow(self, keys: Mapping[str, Any]) -> str:
        """The workflow as TOML."""
        import tomli_w

        return tomli_w.dumps(self._plain(keys, ()))

    def file(self, value: Any, key: tuple[str, ...]) -> Path:
        """The file that holds a data frame, an array or an image. `key` stands for it in messages."""
        if id(value) in self._written:
            return self._written[id(value)][1]
        words = re.findall(r"[A-Za-z0-9]+", " ".join(key))
        stem = self._folder / "-".join([*words, str(len(self._written) + 1)])
        if is_a(value, "pandas", "DataFrame"):
            path = stem.with_suffix(".tsv")
            _with_index_as_columns(value).to_csv(path, sep="\t", index=False, na_rep="n/a")
        elif is_a(value, "numpy", "ndarray"):
            import numpy as np

            path = stem.with_suffix(".npy")
            is_masked = np.ma.isMaskedArray(value)
            plain = value.astype(float).filled(np.nan) if is_masked else value
            np.save(path, plain, allow_pickle=False)
        elif is_a(value, "nibabel.filebasedimages", "FileBasedImage"):
            path = stem.with_suffix(value.files_types[0][1])
            value.to_filename(path)
        else:
            raise TypeError(f"{'.'.join(key)}: a workflow cannot hold a {type(value).__name__}")
        self._written[id(value)] = (value, path)
        self._keys[path] = ".".join(key)
        return path

    def reword(self, message: str) -> str:
        """Names things as the caller knows them, since the files and the TOML's lines are ours."""
        for path, key in self._keys.items():
            message = message.replace(str(path), f"<{key}>")
        return re.sub(r"(?<![\w./])workflow:\d+", "workflow", message)

    def reword_results(self, folder: Path) -> bool:
        """Names the same things in a results folder. Returns whether its report quotes one."""
        for name in ["run.json", "warnings.txt", "screened.tsv"]:
            if not (file := folder / name).exists():
                continue
            before = text = file.read_bytes()
            for path, key in self._keys.items():
                # The report tells an image's format by its name.
                suffix = "" if path.suffix in (".tsv", ".npy") else path.suffix
                ours, theirs = str(path), f"<{key}>{suffix}"
                if name == "run.json":
                    ours, theirs = (
                        json.dumps(own, ensure_ascii=False)[1:-1] for own in (ours, theirs)
                    )
                text = text.replace(ours.encode(), theirs.encode())
            if text != before:
                # The file may be a link into the store, which must not change.
                file.unlink()
                file.write_bytes(text)
        report = folder / "report.html"
        page = report.read_bytes() if report.exists() else b""
        return any(path.name.encode() in page for path in self._keys)

    def _plain(self, value: Any, key: tuple[str, ...]) -> Any:
        if is_a(value, "numpy", "generic"):
            return value.item()
        if isinstance(value, str | int | float):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, Mapping):
            given = ((str(name), inner) for name, inner in value.items() if inner is not None)
            return {name: self._plain(inner, (*key, name)) for name, inner in given}
        if isinstance(value, list | tuple | range) or getattr(value, "ndim", None) == 1:
            return [self._plain(entry, (*key, str(at))) for at, entry in enumerate(value)]
        return str(self.file(value, key))


def _with_index_as_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that has names, or that holds text, identifies the rows. Any other only counts them."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named:
        return frame.reset_index(named)
    is_text = frame.index.nlevels == 1 and frame.index.inferred_type == "string"
    if is_text and frame.index.name is None and "id" not in frame.columns:
        return frame.rename_axis("id").reset_index()
    return frame
