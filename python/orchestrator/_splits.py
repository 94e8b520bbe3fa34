"""An evaluation's splits, as cross-validators for scikit-learn."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ._inputs import is_a

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import ArrayLike, NDArray

    Rows = NDArray[np.intp]

SUBJECT = ["site", "id"]
SPLIT = ["evaluation", "train", "repeat", "fold"]


class Splits:
    """The outer splits of one evaluation. Pass it as `cv` wherever scikit-learn takes one.

    A data frame that is indexed by site and id, as `extract` returns it, may have its rows in any
    order. Any other `X` must have exactly the rows of `subjects`, in that order.
    """

    table: pd.DataFrame
    """The table that `orchestrator splits` writes."""
    subjects: pd.MultiIndex
    """The site and id of everyone who is trained on or tested."""
    target: pd.Series[Any]
    """What is predicted for each subject: 1 for a case and 0 for a control, a class or a number."""
    inner: InnerSplits
    """The splits for tuning, to pass as the `cv` of a search such as `GridSearchCV`."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        people = (
            table[table["role"].isin(["train", "test"])]
            .drop_duplicates(SUBJECT)
            .sort_values(SUBJECT)
        )
        self.subjects = _index(people)
        self.target = people["target"].set_axis(self.subjects)
        self._splits = [rows for _, rows in table.groupby(SPLIT, sort=False, dropna=False)]
        self.inner = InnerSplits([rows[rows["role"] == "train"] for rows in self._splits])

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return len(self._splits)

    def split(
        self, X: Any = None, y: object = None, groups: object = None
    ) -> Iterator[tuple[Rows, Rows]]:
        """The positions in `X` of each split's training subjects and test subjects."""
        _refuse_groups(groups)
        order = _order(X, self.subjects)
        for rows in self._splits:
            train, test = (rows[rows["role"] == role] for role in ("train", "test"))
            yield _positions(order, train), _positions(order, test)

    def predictions(self, values: Iterable[ArrayLike], column: str = "decision") -> pd.DataFrame:
        """A table for a model's `predictions` key, from each split's values for its test subjects.

        `column` says what the values are: a `decision` that is positive for a case, the
        `probability` of a case, or the `estimate` of a number. With several classes, each subject
        has one value for each, in the sorted order of scikit-learn's `classes_`.
        """
        import numpy as np
        import pandas as pd

        arrays = [np.asarray(one) for one in values]
        if len(arrays) != len(self._splits):
            raise ValueError(
                f"there are {len(self._splits)} splits, but {len(arrays)} sets of values"
            )
        tables = []
        for number, (rows, array) in enumerate(zip(self._splits, arrays), 1):
            tested = rows.loc[rows["role"] == "test", SPLIT + SUBJECT]
            names = (
                [column] if array.ndim == 1 else [f"{column}_{name}" for name in self._classes()]
            )
            if len(array) != len(tested) or array.size != len(tested) * len(names):
                raise ValueError(
                    f"split {number} tests {len(tested)} subjects, but its values have the shape "
                    f"{array.shape}; give one value for each"
                )
            tables.append(tested.assign(**dict(zip(names, array.reshape(-1, len(names)).T))))
        return pd.concat(tables, ignore_index=True)

    def _classes(self) -> list[str]:
        classes = sorted(self.target.unique())
        return [name if isinstance(name, str) else f"{name:g}" for name in classes]

    def __repr__(self) -> str:
        return f"Splits({len(self._splits)} splits of {len(self.subjects)} subjects)"


class InnerSplits:
    """The splits within an outer training set.

    Given a data frame that is indexed by site and id, it recognises the training set by its rows.
    For an array, choose the outer split by its number, as in `cv.inner[0]`.
    """

    def __init__(self, training_sets: list[pd.DataFrame]) -> None:
        self._training_sets = training_sets

    def __getitem__(self, outer: int) -> InnerSplits:
        return InnerSplits([self._training_sets[outer]])

    def __deepcopy__(self, memo: object) -> InnerSplits:
        # scikit-learn copies a search's arguments for every fit, and nothing here ever changes.
        return self

    def get_n_splits(self, X: Any = None, y: object = None, groups: object = None) -> int:
        return len(_inner_columns(self._training_set(X)))

    def split(
        self, X: Any = None, y: object = None, groups: object = None
    ) -> Iterator[tuple[Rows, Rows]]:
        """The positions in `X` of each inner split's training subjects and validation subjects."""
        _refuse_groups(groups)
        rows = self._training_set(X)
        order = _order(X, _index(rows))
        for column in _inner_columns(rows):
            train, test = (rows[rows[column] == role] for role in ("train", "test"))
            yield _positions(order, train), _positions(order, test)

    def _training_set(self, X: Any) -> pd.DataFrame:
        if len(self._training_sets) == 1:
            return self._training_sets[0]
        if _has_subjects(X):
            for rows in self._training_sets:
                if len(rows) == len(X) and _index(rows).isin(X.index).all():
                    return rows
        raise ValueError(
            "X is not one of the outer training sets, indexed by site and id; "
            "to choose one by its number, write `cv.inner[0]`"
        )

    def __repr__(self) -> str:
        return f"InnerSplits(of {len(self._training_sets)} training sets)"


def _inner_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows.columns if name.startswith("inner_") and rows[name].notna().any()]


def _index(rows: pd.DataFrame) -> pd.MultiIndex:
    import pandas as pd

    return pd.MultiIndex.from_frame(rows[SUBJECT])


def _has_subjects(X: Any) -> bool:
    return is_a(X, "pandas", "DataFrame") and list(X.index.names) == SUBJECT


def _order(X: Any, subjects: pd.MultiIndex) -> pd.Index[Any]:
    """Who stands in each row of `X`."""
    if _has_subjects(X):
        order: pd.Index[Any] = X.index
        return order
    if is_a(X, "pandas", "DataFrame"):
        raise ValueError("X must be indexed by site and id; write `X.set_index(['site', 'id'])`")
    count = len(subjects) if X is None else X.shape[0] if hasattr(X, "shape") else len(X)
    if count != len(subjects):
        raise ValueError(f"X has {count} rows, but the splits are of {len(subjects)} subjects")
    return subjects


def _positions(order: pd.Index[Any], rows: pd.DataFrame) -> Rows:
    wanted = _index(rows)
    positions: Rows = order.get_indexer(wanted)
    if (positions < 0).any():
        site, subject = wanted[int(positions.argmin())]
        raise ValueError(f"X has no row for subject {subject} of site {site}")
    return positions


def _refuse_groups(groups: object) -> None:
    if groups is not None:
        raise ValueError("these splits cannot follow `groups`; set `group_by` in the workflow")
