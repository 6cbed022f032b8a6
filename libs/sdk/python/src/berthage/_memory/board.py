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
BOARD_BYTES = _LABELS_AT + SLOTS * _LABEL_BYTES


class Board:
    """Each open run and each open step has a slot, and each thread that works for one has a row. Slot 0 is nobody's.

    Only the pages that are written to take memory.
    """

    def __init__(self, file: int) -> None:
        self._memory = mmap.mmap(file, BOARD_BYTES)
        view = memoryview(self._memory)
        columns = [view[at : at + _COLUMN_BYTES].cast("q") for at in range(0, _NOTES_AT, _COLUMN_BYTES)]
        self.figures = columns[0]
        # By slot. A run's slot is its own `run_slot`, and a free one has 0. What a run holds includes its steps'.
        self.run_slot, self.held, self.children, self.open_steps = columns[1:5]
        # By row. The faults are those that the ledger has counted.
        self.thread_id, self.thread_slot, self.thread_faults = columns[5:]

    def write_label(self, slot: int, label: str | tuple[int, str]) -> None:
        """A run's token, or a step's index and name."""
        self._write(_LABELS_AT + slot * _LABEL_BYTES, _LABEL_BYTES, label)

    def read_label(self, slot: int) -> Any:
        return self._read(_LABELS_AT + slot * _LABEL_BYTES, _LABEL_BYTES)

    def write_notes(self, notes: dict[str, Any]) -> None:
        self._write(_NOTES_AT, _NOTES_BYTES, notes)

    def read_notes(self) -> Any:
        return self._read(_NOTES_AT, _NOTES_BYTES)

    def _write(self, at: int, room: int, value: Any) -> None:
        data = marshal.dumps(value)
        if len(data) + 8 <= room:
            self._memory[at : at + 8 + len(data)] = (binascii.crc32(data) << 32 | len(data)).to_bytes(8, "big") + data

    def _read(self, at: int, room: int) -> Any:
        """None if it is just being written."""
        checksum, length = divmod(int.from_bytes(self._memory[at : at + 8], "big"), 1 << 32)
        data = self._memory[at + 8 : at + min(room, 8 + length)]
        return marshal.loads(data) if data and binascii.crc32(data) == checksum else None
