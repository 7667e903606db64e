"""Tells the images that our own C-MOVE brings from those that a PACS sends of its own accord."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from dicom_node.dicom.receiver import Sender
from worker.intake.header import ImageHeader

LATE_MOVE_SECONDS = 3600  # for so long, a PACS may go on with a move that we have given up on


@dataclass(eq=False)
class Move:
    """One C-MOVE of one series. `assumed` are the studies of images that did not name us as originator."""

    series_uid: str
    title: str
    failed_at: float | None = None
    names_originator: bool = False
    assumed: set[str] = field(default_factory=set)


class Moves:
    """The moves that are under way, or have lately failed.

    An image that names us as its Move Originator answers one. Some archives leave that out, so while a move
    runs, whatever its PACS sends of that series is assumed to answer it too.
    """

    def __init__(self, monotonic: Callable[[], float]) -> None:
        self._monotonic = monotonic
        self._moves: list[Move] = []
        self._lock = threading.Lock()

    def begin(self, series_uid: str, title: str) -> Move:
        """Record that we are asking the AE `title` for this series."""
        with self._lock:
            self._moves = [*filter(self._is_recent, self._moves), move := Move(series_uid, title)]
        return move

    def end(self, move: Move, completed: bool) -> set[str]:
        """Record how a move ended, and return the studies that were probably sent in their own right."""
        with self._lock:
            if completed:
                self._moves.remove(move)
            else:
                move.failed_at = self._monotonic()
            return set() if completed and not move.names_originator else move.assumed

    def is_answer(self, header: ImageHeader, sender: Sender) -> bool:
        """Tell whether an image has come because we asked for it."""
        with self._lock:
            for move in self._moves:
                if move.series_uid != header.series_uid or not self._is_recent(move):
                    continue
                if sender.moved:
                    move.names_originator = True
                    return True
                if sender.name == move.title and move.failed_at is None and not move.names_originator:
                    move.assumed.add(header.study_uid)
                    return True
        return False

    def _is_recent(self, move: Move) -> bool:
        return move.failed_at is None or self._monotonic() - move.failed_at < LATE_MOVE_SECONDS
