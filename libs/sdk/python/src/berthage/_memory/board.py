"""The memory that the worker shares with its watcher. Neither ever waits for the other."""

from __future__ import annotations

import binascii
import marshal
import mmap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SLOTS = 4096
THREADS = 1024
_NAMES = 1024
NAME_NUMBERS = 2**20

# The places of single figures in `Board.figures`.
(
    HEAP,  # The worker's heap when the ledger was last settled.
    HEAP_SEEN,  # The largest heap that the watcher has seen since then.
    SEQUENCE,
    LIMIT_MIB,
    CROWDED_ABOVE_MIB,
    SUSPECTS,  # How many open runs were in a death before.
    NEWS,  # Rises when the notes have something that the server should hear of, however small the worker is.
    IS_RESTING,
    SAMPLER,  # The id of the thread that samples.
    SAMPLE_DUE_MS,
    SLOTS_USED,
    THREADS_USED,
) = range(12)

_COLUMN_BYTES = SLOTS * 8
_NOTES_AT = 8 * _COLUMN_BYTES
_NOTES_BYTES = 256 * 1024
_LABELS_AT = _NOTES_AT + _NOTES_BYTES
_LABEL_BYTES = 1024
BOARD_BYTES = _LABELS_AT + (SLOTS + _NAMES) * _LABEL_BYTES


def place_of(run_slot: int, step_index: int = -1, name_number: int = 0) -> int:
    """Packs the run and the step that a thread works for into one number, which can be posted in a single write."""
    return ((step_index + 1) * NAME_NUMBERS + name_number) * SLOTS + run_slot


def parts_of(place: int) -> tuple[int, int, int]:
    return place % SLOTS, place // SLOTS // NAME_NUMBERS - 1, place // SLOTS % NAME_NUMBERS


class Board:
    """Each open run has a slot, and so has each step that holds memory. Each thread that works for one has a row.

    Only the pages that are written to take memory.
    """

    def __init__(self, file: int) -> None:
        self._memory = mmap.mmap(file, BOARD_BYTES)
        view = memoryview(self._memory)
        columns = [view[at : at + _COLUMN_BYTES].cast("q") for at in range(0, _NOTES_AT, _COLUMN_BYTES)]
        self.figures = columns[0]
        # By slot. A free one has the place 0. What a run holds includes its steps', and slot 0 has all the children.
        self.place, self.held, self.children, self.open_steps = columns[1:5]
        # By row. The faults are those that the ledger has counted.
        self.thread_id, self.thread_place, self.thread_faults = columns[5:]

    def write_label(self, slot: int, label: str) -> None:
        """The label is a run's token, or a step's name."""
        self._write(_LABELS_AT + slot * _LABEL_BYTES, _LABEL_BYTES, label)

    def read_label(self, slot: int) -> Any:
        return self._read(_LABELS_AT + slot * _LABEL_BYTES, _LABEL_BYTES)

    def write_name(self, number: int, name: str) -> None:
        """Posts the name of a step that has no slot. The list is a ring, so later names replace earlier ones."""
        self._write(_LABELS_AT + (SLOTS + number % _NAMES) * _LABEL_BYTES, _LABEL_BYTES, (number, name))

    def read_name(self, number: int) -> Any:
        written, name = self.read_label(SLOTS + number % _NAMES) or (None, None)
        return name if written == number else None

    def write_notes(self, notes: dict[str, Any]) -> None:
        self._write(_NOTES_AT, _NOTES_BYTES, notes)

    def read_notes(self) -> Any:
        return self._read(_NOTES_AT, _NOTES_BYTES)

    def _write(self, at: int, room: int, value: Any) -> None:
        data = marshal.dumps(value)
        if len(data) + 8 <= room:
            self._memory[at : at + 8 + len(data)] = (binascii.crc32(data) << 32 | len(data)).to_bytes(8, "big") + data

    def _read(self, at: int, room: int) -> Any:
        """Gives None if the value is being written at this moment."""
        checksum, length = divmod(int.from_bytes(self._memory[at : at + 8], "big"), 1 << 32)
        data = self._memory[at + 8 : at + min(room, 8 + length)]
        return marshal.loads(data) if data and binascii.crc32(data) == checksum else None
