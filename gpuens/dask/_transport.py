"""A communicator whose workers send messages over Dask's own connections."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from .._engine.collective import Communicator

#: How often a worker that waits makes sure that the other is still there.
_PATIENCE_SECONDS = 2.0


class Abandoned(RuntimeError):
    """The fit has ended elsewhere, and the error there is the one to report."""


class Inbox:
    """One worker's, for one fit."""

    def __init__(self) -> None:
        self.messages: dict[tuple[int, int], Any] = {}
        self.changed = threading.Condition()
        self.is_open = True
        self.n_done = 0
        self._first_run = threading.Lock()
        self._outcome: Future[Any] = Future()

    def run_once(self, part: Callable[[], Any]) -> Any:
        """If Dask runs the task again, that run gets the first one's result or error.

        It could not start afresh, since the other workers are further on.
        """
        if self._first_run.acquire(blocking=False):
            try:
                self._outcome.set_result(part())
            except BaseException as error:
                self._outcome.set_exception(error)
        return self._outcome.result()

    def advance(self, n_more: int, **figures: float) -> None:
        """Also where a forest, which waits for no messages, learns that the fit has ended."""
        with self.changed:
            self.n_done += n_more
        if not self.is_open:
            raise Abandoned("The fit has ended on another worker.")

    def close(self) -> None:
        with self.changed:
            self.is_open = False
            self.changed.notify_all()


def inboxes(worker: Any) -> dict[str, Inbox]:
    """By fit. The first call teaches the worker to take messages."""
    if "gpuens_deliver" not in worker.handlers:
        worker.handlers["gpuens_deliver"] = _Receiver().deliver
    return worker.handlers["gpuens_deliver"].__self__.boxes


class _Receiver:
    def __init__(self) -> None:
        self.boxes: dict[str, Inbox] = {}

    def deliver(self, token: str, key: Any = None, message: Any = None) -> bool:
        """Whether the fit goes on. Without a key, that is all that the sender asks."""
        box = self.boxes.get(token)
        if box is not None and key is not None:
            with box.changed:
                box.messages[key[0], key[1]] = message
                box.changed.notify_all()
        return box is not None and box.is_open


def open_inbox(token: str, dask_worker: Any) -> None:
    inboxes(dask_worker)[token] = Inbox()


def close_inbox(token: str, dask_worker: Any) -> None:
    if box := inboxes(dask_worker).pop(token, None):
        box.close()


def count_done(token: str, dask_worker: Any) -> int:
    return inboxes(dask_worker).get(token, Inbox()).n_done


class WorkerCommunicator(Communicator):
    def __init__(
        self,
        worker: Any,
        token: str,
        addresses: list[str],
        owners: Sequence[int],
        lengths: Sequence[int],
    ) -> None:
        super().__init__(addresses.index(worker.address), len(addresses), owners, lengths)
        if token not in inboxes(worker):
            raise Abandoned(f"The worker {worker.address} no longer knows this fit.")
        self.box, self._worker, self._token = inboxes(worker)[token], worker, token
        self._addresses, self._step = addresses, 0
        self._failure: BaseException | None = None

    def all_to_all(self, outgoing: list[Any]) -> list[Any]:
        from distributed.protocol.serialize import Serialize

        self._step += 1
        for rank, message in enumerate(outgoing):
            if rank != self.rank:
                self._send(rank, key=(self._step, self.rank), message=Serialize(Sealed(message)))
        return [x if rank == self.rank else self._receive(rank) for rank, x in enumerate(outgoing)]

    def _send(self, rank: int, **fields: Any) -> None:
        """It does not wait. If the message is lost or refused, this worker's inbox closes."""

        async def send() -> None:
            try:
                peer = self._worker.rpc(self._addresses[rank])
                if not await peer.gpuens_deliver(token=self._token, **fields):
                    self.box.close()
            except Exception as error:
                self._failure = error
                self.box.close()

        asyncio.run_coroutine_threadsafe(send(), self._worker.loop.asyncio_loop)

    def _receive(self, rank: int) -> Any:
        box, key = self.box, (self._step, rank)
        with box.changed:
            while not box.changed.wait_for(
                lambda: key in box.messages or not box.is_open, _PATIENCE_SECONDS
            ):
                self._send(rank)
            if box.is_open:
                return box.messages.pop(key).content
        if self._failure is not None:
            raise RuntimeError(
                f"A worker was lost to the fit: {self._failure!r}"
            ) from self._failure
        raise Abandoned("The fit has ended on another worker.")


class Sealed:
    """Travels whole. Dask would take a collection apart, and might change its type."""

    def __init__(self, content: Any) -> None:
        self.content = content
