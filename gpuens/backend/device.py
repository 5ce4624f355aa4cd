"""What the engine asks of a device, and the one launcher that checks every argument."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .dialect import Options, Pointer, Record, record_dtype
from .kernel import Kernel, Variant


@dataclass(frozen=True)
class Tuning:
    """Constants that set how work is cut up. None of them can change a model."""

    #: One team finishes the subtree under a node of at most this many rows.
    subtree_rows: int
    #: The most teams that share the features of one larger node.
    teams_per_node: int
    #: Rows per task in the kernels that stream over a table.
    rows_per_task: int
    #: Rows that stay together, with one task, through a round of boosting.
    block_rows: int
    #: The teams that a GPU shares a level's histograms among.
    histogram_teams: int
    #: Tasks that keep one worker busy, for work that can be cut finer at a cost.
    enough_tasks: int
    #: The most rows per task in prediction.
    predicted_rows_per_task: int
    #: Bytes of working memory that one worker aims for.
    batch_bytes: int
    #: Bounds a launch whose work the model or the data could make endless, so that Ctrl-C is
    #: prompt and no display's watchdog fires. A step is a multiplication and an addition.
    launch_steps: int
    #: Columns of at least this many rows are sorted one by one, which a GPU does by radix.
    lone_sort_rows: int
    #: A wave of trees is finished in this many parts, each downloaded while the next one grows.
    download_parts: int


class Launch(NamedTuple):
    """A launch that has been checked and packed, and can be run any number of times."""

    variant: Variant
    n_tasks: int
    packed: np.ndarray
    #: Keeps the arrays alive, since `packed` holds only their addresses.
    arguments: tuple[Any, ...]


class Device(ABC):
    """A processor that holds arrays and runs kernels.

    `xp` is its array module. Use it, and launch kernels, only inside `run`. `solo` is true where a
    team is one lane, and `n_workers` counts the CPU threads that share its work.
    """

    name: str
    xp: Any
    tuning: Tuning
    solo: bool
    n_workers: int = 1

    def run[Item](self, function: Callable[..., Item], *arguments: Any) -> Item:
        """`function(self, *arguments)`, with this device current."""
        return function(self, *arguments)

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def to_host(self, array: Any) -> np.ndarray:
        """An array as NumPy's. On a GPU this waits for all earlier launches."""

    def downloader(self) -> Callable[[np.ndarray, Any], None]:
        """A function `(target, source)` that copies to the host, beside any later launches."""
        return np.copyto

    def to_device(self, array: np.ndarray, dtype: Any = None) -> Any:
        """A C-contiguous array on this device. On a CPU it may be the array itself."""
        array = np.asarray(array, dtype, order="C")
        return array if array.flags.aligned else array.copy()

    def to_device_in_parts(self, array: np.ndarray, dtype: Any, n_rows: int) -> Iterator[Any]:
        """Upload `n_rows` at a time, each part beside what was launched on the earlier ones."""
        for first in range(0, len(array), n_rows):
            yield self.to_device(array[first : first + n_rows], dtype)

    def wait(self) -> None:  # noqa: B027
        """Wait for all earlier launches. Ctrl-C cannot take back those that a GPU has queued."""

    def can_hold(self, owner: object, n_bytes: int) -> bool:
        """Whether `resident` would leave as much memory again for the work."""
        return True

    def resident(self, owner: object, arrays: Sequence[np.ndarray]) -> list[Any]:
        """`owner`'s arrays on this device. A GPU keeps them while it lives and memory lasts."""
        return [self.to_device(array) for array in arrays]

    def batch_bytes(self) -> int:
        """The working memory that one worker may use for a batch."""
        return self.tuning.batch_bytes

    def share[Item](
        self, items: Sequence[Item], work: Callable[["Device", Iterator[Item]], None]
    ) -> None:
        """Call `work(worker, queue)` once per worker. Together they drain one queue of `items`."""
        work(self, iter(items))

    def map[Item](
        self, function: Callable[["Device", Item], Any], items: Sequence[Item]
    ) -> list[Any]:
        """`[function(worker, item) for item in items]`, spread over the workers."""
        results: list[Any] = [None] * len(items)

        def work(worker: Device, queue: Iterator[int]) -> None:
            for index in queue:
                results[index] = function(worker, items[index])

        self.share(range(len(items)), work)
        return results

    def aligned_zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Zeros that start at a cache line: a vector load that straddles two costs double."""
        return self.xp.zeros(shape, dtype)

    def empty_records(self, record_class: Any, n: int) -> Any:
        """An array of `n` records, as rows of int64, since CuPy has no structured arrays."""
        return self.xp.empty((n, record_dtype(record_class).itemsize // 8), np.int64)

    def records_to_device(self, records: np.ndarray) -> Any:
        words = np.ascontiguousarray(records).view(np.int64)
        return self.to_device(words.reshape(len(records), records.itemsize // 8))

    def records_to_host(self, record_class: Any, array: Any) -> np.ndarray:
        return self.to_host(array).reshape(-1).view(record_dtype(record_class))

    def launch(self, kernel: Kernel, n_tasks: int, *arguments: Any, **options: Any) -> None:
        """Run tasks 0 to `n_tasks - 1`, in any order. No two may write the same place."""
        if n_tasks > 0:
            self._run(self.prepare(kernel, n_tasks, *arguments, **options))

    def prepare(self, kernel: Kernel, n_tasks: int, *arguments: Any, **options: Any) -> Launch:
        """Check and pack a launch's arguments, for `replay`."""
        variant = self.variant(kernel, options)
        fields = self._pack(variant.arguments, arguments, kernel.name)
        return Launch(variant, int(n_tasks), np.array(fields, variant.arguments.dtype), arguments)

    def replay(self, launches: Sequence[Launch], times: int = 1) -> None:
        """Run these in order, `times` over. What changes between them lives in their arrays."""
        for _ in range(times):
            for launch in launches:
                if launch.n_tasks > 0:
                    self._run(launch)

    def variant(self, kernel: Kernel, options: Options) -> Variant:
        return kernel.variant({**options, "solo": self.solo})

    def _pack(self, record: Record, values: Sequence[Any], owner: str) -> tuple[Any, ...]:
        packed = []
        for (name, kind), value in zip(record.fields, values, strict=True):
            if type(kind) is Record:
                value = self._pack(kind, value, owner)
            elif type(kind) is not Pointer:
                # As a Python int, a value that does not fit raises instead of wrapping.
                value = int(value) if kind.kind in "iu" else value  # type: ignore[union-attr]
            elif value is None:
                value = 0
            elif not self._holds(value):
                raise TypeError(f"{owner}: {name} is a {type(value).__name__} not on {self.name}")
            elif value.dtype != kind.array_dtype or not value.flags.c_contiguous:
                raise TypeError(f"{owner}: {name} must be a contiguous array of {kind.array_dtype}")
            else:
                value = self._address(value)
            packed.append(value)
        return tuple(packed)

    @abstractmethod
    def _holds(self, array: Any) -> bool: ...

    @abstractmethod
    def _address(self, array: Any) -> int: ...

    @abstractmethod
    def _run(self, launch: Launch) -> None: ...
