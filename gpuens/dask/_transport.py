"""A crew of Dask workers, who write to each other over Dask's own connections."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from .._engine.collective import Crew

#: How often a member that waits makes sure that the other is still there.
_PATIENCE_SECONDS = 2.0


class Abandoned(RuntimeError):
    """The fit has ended elsewhere, and the error there is the one to report."""


class Mailbox:
    """One worker's, for one fit."""

    def __init__(self) -> None:
        self.letters: dict[tuple[int, int], Any] = {}
        self.changed = threading.Condition()
        self.is_open = True
        self.n_done = 0
        self._first_run = threading.Lock()
        self._outcome: Future[Any] = Future()

    def run_once(self, part: Callable[[], Any]) -> Any:
        """If Dask runs the task again, that run gets the first one's result or error.

        It could not start afresh, since the other members are further on.
        """
        if self._first_run.acquire(blocking=False):
            try:
                self._outcome.set_result(part())
            except BaseException as error:
                self._outcome.set_exception(error)
        return self._outcome.result()

    def advance(self, n_more: int, **figures: float) -> None:
        """Also where a forest, which waits for no letters, learns that the fit has ended."""
        with self.changed:
            self.n_done += n_more
        if not self.is_open:
            raise Abandoned("The fit has ended on another worker.")

    def close(self) -> None:
        with self.changed:
            self.is_open = False
            self.changed.notify_all()


def mailboxes(worker: Any) -> dict[str, Mailbox]:
    """By fit. The first call teaches the worker to take letters."""
    if "gpuens_deliver" not in worker.handlers:
        worker.handlers["gpuens_deliver"] = _Office().deliver
    return worker.handlers["gpuens_deliver"].__self__.boxes


class _Office:
    def __init__(self) -> None:
        self.boxes: dict[str, Mailbox] = {}

    def deliver(self, token: str, key: Any = None, letter: Any = None) -> bool:
        """Whether the fit goes on. Without a key, that is all that the sender asks."""
        box = self.boxes.get(token)
        if box is not None and key is not None:
            with box.changed:
                box.letters[key[0], key[1]] = letter
                box.changed.notify_all()
        return box is not None and box.is_open


def open_mailbox(token: str, dask_worker: Any) -> None:
    mailboxes(dask_worker)[token] = Mailbox()


def close_mailbox(token: str, dask_worker: Any) -> None:
    if box := mailboxes(dask_worker).pop(token, None):
        box.close()


def count_done(token: str, dask_worker: Any) -> int:
    return mailboxes(dask_worker).get(token, Mailbox()).n_done


class WorkerCrew(Crew):
    def __init__(
        self,
        worker: Any,
        token: str,
        addresses: list[str],
        owners: Sequence[int],
        lengths: Sequence[int],
    ) -> None:
        super().__init__(addresses.index(worker.address), len(addresses), owners, lengths)
        if token not in mailboxes(worker):
            raise Abandoned(f"The worker {worker.address} no longer knows this fit.")
        self.box, self._worker, self._token = mailboxes(worker)[token], worker, token
        self._addresses, self._step = addresses, 0
        self._failure: BaseException | None = None

    def exchange(self, outgoing: list[Any]) -> list[Any]:
        from distributed.protocol.serialize import Serialize

        self._step += 1
        for rank, letter in enumerate(outgoing):
            if rank != self.rank:
                self._send(rank, key=(self._step, self.rank), letter=Serialize(Sealed(letter)))
        return [x if rank == self.rank else self._receive(rank) for rank, x in enumerate(outgoing)]

    def _send(self, rank: int, **message: Any) -> None:
        """It does not wait. If the letter is lost or refused, this member's box closes."""

        async def send() -> None:
            try:
                peer = self._worker.rpc(self._addresses[rank])
                if not await peer.gpuens_deliver(token=self._token, **message):
                    self.box.close()
            except Exception as error:
                self._failure = error
                self.box.close()

        asyncio.run_coroutine_threadsafe(send(), self._worker.loop.asyncio_loop)

    def _receive(self, rank: int) -> Any:
        box, key = self.box, (self._step, rank)
        with box.changed:
            while not box.changed.wait_for(
                lambda: key in box.letters or not box.is_open, _PATIENCE_SECONDS
            ):
                self._send(rank)
            if box.is_open:
                return box.letters.pop(key).content
        if self._failure is not None:
            raise RuntimeError(
                f"A worker was lost to the fit: {self._failure!r}"
            ) from self._failure
        raise Abandoned("The fit has ended on another worker.")


class Sealed:
    """Travels whole. Dask would take a collection apart, and might change its type."""

    def __init__(self, content: Any) -> None:
        self.content = content
