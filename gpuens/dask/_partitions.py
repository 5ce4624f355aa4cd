"""Dask's arrays and frames as partitions of whole rows, and who holds them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from joblib import hash as hash_of
from scipy import sparse

from .._engine.data.columns import by_rows


class Description(NamedTuple):
    n_rows: int
    #: Of a frame's index.
    fingerprint: str | None
    #: Their names, or an array's shape beyond its rows.
    columns: tuple[Any, ...]


def is_frame(collection: Any) -> bool:
    return hasattr(collection, "map_partitions")


def by_whole_rows(collection: Any, name: str) -> Any:
    if is_frame(collection):
        return collection
    if not hasattr(collection, "map_blocks"):
        raise TypeError(f"{name} must be a Dask array or frame, not {type(collection).__name__}.")
    if collection.ndim != 2 and (name == "X" or collection.ndim != 1):
        raise ValueError(f"{name} has {collection.ndim} dimensions.")
    return collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection


def delayed_partitions(collection: Any, name: str) -> list[Any]:
    if is_frame(collection):
        # Optimised apart, the columns of one frame can end up in unlike partitions.
        return collection.to_delayed(optimize_graph=False)
    return by_whole_rows(collection, name).to_delayed().ravel().tolist()


def describe(partition: Any) -> Description:
    fingerprint = None
    if hasattr(partition, "iloc"):
        from dask.dataframe.dispatch import hash_object_dispatch

        fingerprint = hash_of(hash_object_dispatch(partition.index, index=False).to_numpy())
    columns = tuple(getattr(partition, "columns", partition.shape[1:]))
    return Description(partition.shape[0], fingerprint, columns)


def check_alignment(descriptions: dict[str, list[Description]]) -> None:
    of_X = descriptions["X"]
    for name, own in descriptions.items():
        if len(kinds := {each.columns for each in own if each.n_rows}) > 1:
            first, second, *_ = kinds
            raise ValueError(f"The partitions of {name} have unlike columns: {first}, {second}.")
        if len(own) != len(of_X):
            problem = f"they have {len(of_X)} and {len(own)} partitions"
        else:
            problem = next(filter(None, map(_difference, range(len(own)), of_X, own)), "")
        if problem:
            raise ValueError(
                f"X and {name} are not aligned: {problem}. Take both from one frame, or give them "
                "the same chunks of rows."
            )


def _difference(index: int, first: Description, second: Description) -> str:
    if first.n_rows != second.n_rows:
        return f"their partitions number {index} have {first.n_rows:,} and {second.n_rows:,} rows"
    if first.fingerprint and second.fingerprint and first.fingerprint != second.fingerprint:
        return f"their partitions number {index} have different indexes"
    return ""


def choose_owners(
    holders: list[Sequence[str]], lengths: list[int], workers: list[str]
) -> list[str]:
    """A partition stays where it is, unless that worker already has its share of the rows."""
    loads, owners = dict.fromkeys(workers, 0), {}
    fair = sum(lengths) / len(workers)
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    for may_move in (False, True):
        for index in (each for each in order if each not in owners):
            own = [
                x for x in holders[index] if x in loads and loads[x] + lengths[index] / 2 <= fair
            ]
            if choices := workers if may_move else own:
                owners[index] = min(choices, key=loads.__getitem__)
                loads[owners[index]] += lengths[index]
    return [owners[index] for index in range(len(lengths))]


def no_rows(partition: Any) -> Any:
    partition = by_rows(partition)
    return (partition.iloc[:0] if hasattr(partition, "iloc") else partition[:0]).copy()


def joined(partitions: list[Any]) -> Any:
    if len(partitions) == 1:
        return partitions[0]
    if hasattr(partitions[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(partitions, ignore_order=True)
    if any(map(np.ma.isMaskedArray, partitions)):
        return np.ma.concatenate(partitions)
    return (sparse.vstack if sparse.issparse(partitions[0]) else np.concatenate)(partitions)
