"""The marks are described under "Logs" in docs/reference/worker-protocol.md."""

import re
from collections.abc import Callable
from typing import NamedTuple

# A longer line is cut, so that the server never reads a part of it that has no mark.
_MAX_LINE_LENGTH = 60_000
_CUT = "…"
# A line's text with the character after it, if the line goes on, or else the end of an empty line.
_LINE = re.compile(rf"[^\r\n]{{1,{_MAX_LINE_LENGTH}}}(?=([^\r\n]?))|(?<![^\n])\n")


class Author(NamedTuple):
    """The run, or the step of a run, whose code writes."""

    run_id: str
    label: str
    """`RUN_ID` or `RUN_ID:STEP_ID`."""
    is_over: Callable[[], bool]
    """Whether the step or the attempt has ended, so that a line which it has begun may never be finished."""


class LineMarker:
    """Turns what runs write to one stream into marked text, and keeps their lines apart.

    One unfinished line is written as it comes, so that a kill does not lose it. The others are held until they end.
    When one does, the line that stands unfinished on the stream is taken back, and is later written again from its
    start.
    """

    def __init__(self, key: str) -> None:
        self._key = key
        self._unfinished: dict[str, tuple[Author, str]] = {}
        # The label of the unfinished line that is at the end of the stream.
        self._written: str | None = None
        # The run that wrote last, if that left the stream in mid-line.
        self._run_in_mid_line: str | None = None

    def convert(self, author: Author | None, text: str) -> str:
        """Returns what to write in the place of `text`."""
        abandoned = self._release_abandoned()
        if author is None or author.is_over():
            return abandoned + self._take_back() + self._marked(author, text)

        label = author.label
        _, begun = self._unfinished.pop(label, (author, ""))
        last_line_at = max(text.rfind("\n"), text.rfind("\r")) + 1
        rest = text[last_line_at:] if last_line_at > 0 else begun + text
        is_too_long = len(rest) > _MAX_LINE_LENGTH
        if rest:
            self._unfinished[label] = (author, _CUT if is_too_long else rest)

        is_behind_another = self._written not in (None, label)
        if is_behind_another and last_line_at == 0 and not is_too_long:
            return abandoned
        to_write = ("" if self._written == label else begun) + text + (f"{_CUT}\n" if is_too_long else "")
        converted = (self._take_back() if is_behind_another else "") + self._marked(author, to_write)
        self._written = label if rest and not is_too_long else None
        return abandoned + converted

    def finish(self, run_id: str) -> str:
        """Returns what to write now that an attempt of this run has ended."""
        abandoned = self._release_abandoned()
        if self._run_in_mid_line != run_id:
            return abandoned
        self._run_in_mid_line = None
        return f"{abandoned}\n"

    def _release_abandoned(self) -> str:
        """Gives the lines of ended authors with no newline, so that a secret which spans two steps is still masked."""
        released = ""
        # A finalizer or a signal handler may print in the middle of this loop.
        for label, (author, text) in list(self._unfinished.items()):
            if not author.is_over() or self._unfinished.pop(label, None) is None:
                continue
            if self._written == label:
                self._written = None
            else:
                released += self._take_back() + self._marked(author, text)
        return released

    def _take_back(self) -> str:
        label, self._written = self._written, None
        return "" if label is None else self._mark(f"-{label}")

    def _marked(self, author: Author | None, text: str) -> str:
        self._run_in_mid_line = author.run_id if author and not text.endswith(("\n", "\r")) else None
        # Text from outside may look like a mark, and must not move a line to another run.
        escaped = text.replace(f"\x1e{self._key}", f"␞{self._key}")
        if author is None:
            return escaped
        mark = self._mark(author.label)
        lines = _LINE.sub(lambda line: mark + line[0] + (f"{_CUT}\n{mark}{_CUT}" if line[1] else ""), escaped)
        # A child process may write next, and its text is not this author's.
        return lines if self._run_in_mid_line is None else lines + self._mark("")

    def _mark(self, label: str) -> str:
        return f"\x1e{self._key}{label}\x1f"
