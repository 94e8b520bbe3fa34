"""A results folder, as data frames and images."""

from __future__ import annotations

import html
import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ._program import Error, InputError
from ._tables import read_table

if TYPE_CHECKING:
    import pandas as pd
    from nibabel.filebasedimages import FileBasedImage

T = TypeVar("T")
S = TypeVar("S")

FORMAT = 1
"""The latest version of the results folder that this package can read."""

IMAGES = (".nii.gz", ".nii", ".gii", ".mgh", ".mgz")


class Results:
    """The results of one run. A notebook shows its report, and `print` its headline scores.

    The tables and the report are held in memory, so they stay this run's even after a later run
    has replaced the folder. Maps and models stay on disk, and asking for one then raises an error.
    """

    folder: Path
    tables: Mapping[str, pd.DataFrame]
    """Every table by its path without `.tsv`, such as `statistics/beyond_confounds`."""
    maps: Mapping[str, FileBasedImage]
    """Every image by its path without the extension, such as `effects/gm/t`."""
    models: Mapping[str, Path]
    """The files of the saved models by name, for `predict`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        try:
            self._record = (folder / "run.json").read_bytes()
        except OSError as cause:
            raise InputError(f"{folder} is not a results folder: {cause}") from None
        if self.run["format"] > FORMAT:
            raise InputError(f"{folder} was written by release {self.run['version']}; install it")
        self._summary = (folder / "summary.txt").read_bytes().decode()
        self._report = (folder / "report.html").read_bytes()
        tables = _files(self.folder, (".tsv",))
        self.tables = _Lazy({name: path.read_bytes() for name, path in tables.items()}, read_table)
        self.maps = _Lazy(_files(self.folder, IMAGES), self._image)
        self.models = _Lazy(_files(self.folder / "models", (".model",)), self._own, keep=False)

    @cached_property
    def run(self) -> dict[str, Any]:
        """How the results were made, from `run.json`."""
        return dict(json.loads(self._record))

    @property
    def warnings(self) -> list[str]:
        return list(self.run["warnings"])

    @property
    def report(self) -> Path:
        return self._own(self.folder / "report.html")

    @property
    def summary(self) -> pd.DataFrame:
        """The scores by site and over sites. The rows whose `test` is `all` are the headlines."""
        return self.tables["summary"]

    @property
    def predictions(self) -> pd.DataFrame:
        """What was predicted for each subject in each split."""
        return self.tables["predictions"]

    def __getattr__(self, name: str) -> pd.DataFrame:
        """Any other table at the top of the folder or in `statistics/`, such as `choices`."""
        tables: Mapping[str, pd.DataFrame] = self.__dict__.get("tables", {})
        for path in (name, f"statistics/{name}"):
            if path in tables:
                return tables[path]
        raise AttributeError(f"these results have no table `{name}`; see `list(results.tables)`")

    def __dir__(self) -> list[str]:
        names = (path.removeprefix("statistics/") for path in self.tables)
        return [*super().__dir__(), *filter(str.isidentifier, names)]

    def __repr__(self) -> str:
        return self._summary.rstrip()

    def _repr_html_(self) -> str:
        # The frame keeps the report's styles and the notebook's apart.
        page = html.escape(self._report.decode())
        style = "width: 100%; height: 48em; border: 0; background: white"
        return (
            f'<div><iframe sandbox title="Report" style="{style}" srcdoc="{page}"></iframe></div>'
        )

    def _own(self, path: Path) -> Path:
        if (self.folder / "run.json").read_bytes() != self._record:
            raise Error(f"a later run has replaced {self.folder}; give each run its own `out`")
        return path

    def _image(self, path: Path) -> FileBasedImage:
        import gzip

        import nibabel

        # nibabel reads a file's values only on first use, by when the file may be another run's.
        kind: Any = type(nibabel.load(self._own(path)))
        content = path.read_bytes()
        is_compressed = path.suffix in (".gz", ".mgz")
        image: FileBasedImage = kind.from_bytes(
            gzip.decompress(content) if is_compressed else content
        )
        return image


def _files(folder: Path, endings: tuple[str, ...]) -> dict[str, Path]:
    """The files under `folder` that have one of the endings, by their paths without it."""
    found = {}
    for path in sorted(folder.rglob("*")):
        if ending := next(filter(path.name.endswith, endings), None):
            found[path.relative_to(folder).as_posix().removesuffix(ending)] = path
    return found


class _Lazy(Mapping[str, T]):
    """A mapping that makes each value from its source when it is asked for."""

    def __init__(self, sources: Mapping[str, S], make: Callable[[S], T], keep: bool = True) -> None:
        self._sources: Mapping[str, Any] = sources
        self._make: Callable[[Any], T] = make
        self._keep = keep
        self._made: dict[str, T] = {}

    def __getitem__(self, name: str) -> T:
        if name not in self._sources:
            raise KeyError(f"there is no `{name}`; there are {list(self)}")
        if not self._keep or name not in self._made:
            self._made[name] = self._make(self._sources[name])
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def __repr__(self) -> str:
        return repr(list(self))
