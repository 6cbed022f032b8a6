"""Runs share the worker's standard output and error. Marks in the text tell the server whose each line is."""

import codecs
import contextlib
import io
import os
import sys
import threading

from ._line_marker import Author, LineMarker
from ._ownership import Owner, current_owner


class _MarkedStream:
    """Replaces `write` on the stream itself, since a handler of `logging` may already hold that object."""

    def __init__(self, stream: io.TextIOWrapper, key: str) -> None:
        self._stream = stream
        self._write = stream.write
        self._marker = LineMarker(key)
        self._lock = threading.RLock()
        self._pid = os.getpid()
        vars(stream)["write"] = self.write

    def write(self, text: str, /) -> int:
        # A forked child has a copy of the lock, which nobody there would release.
        if not isinstance(text, str) or not text or os.getpid() != self._pid:
            return self._write(text)
        # What cannot be encoded has to fail this call, and not that of another run which writes out held text.
        text.encode(self._stream.encoding, self._stream.errors or "strict")
        owner = current_owner()
        with self._lock:
            self._write(self._marker.convert(_author_of(owner) if owner else None, text))
        return len(text)

    def finish(self, run_id: str) -> None:
        # A run may have closed the stream.
        with self._lock, contextlib.suppress(OSError, ValueError):
            if text := self._marker.finish(run_id):
                self._write(text)


_marked_streams: list[_MarkedStream] = []


def mark_output() -> None:
    """Does nothing without BERTHAGE_LOG_KEY, which is set only by a server that takes the marks out again."""
    key = os.environ.get("BERTHAGE_LOG_KEY")
    if not key or _marked_streams:
        return
    for stream in {id(one): one for one in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)}.values():
        # The program may have closed a stream, or replaced it with a file of its own.
        with contextlib.suppress(OSError, ValueError):
            if isinstance(stream, io.TextIOWrapper) and stream.fileno() in (1, 2) and _is_utf_8(stream):
                _marked_streams.append(_MarkedStream(stream, key))


def finish_lines_of(run_id: str) -> None:
    """Writes the lines that an attempt has left unfinished."""
    for stream in _marked_streams:
        stream.finish(run_id)


def _is_utf_8(stream: io.TextIOWrapper) -> bool:
    return codecs.lookup(stream.encoding).name == "utf-8"


def _author_of(owner: Owner) -> Author:
    run_id = owner.run.run_id
    label = f"{run_id}:{owner.step.header['index']}" if owner.step else run_id
    return Author(run_id, label, lambda: owner.run.has_ended or owner.has_outlived_step)
