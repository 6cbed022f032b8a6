"""The process's standard output and error, which a run may have closed or replaced."""

import contextlib
import io
import os
import sys
import traceback
from typing import NoReturn

# Taken before it is wrapped, and kept under another name, which the wrapping does not look for.
_end_process = os._exit


def log(text: str, error: BaseException | None = None) -> None:
    with contextlib.suppress(Exception):
        stack = "".join(traceback.format_exception(error)) if error is not None else ""
        # One write, so that other threads' lines do not land inside it.
        sys.stderr.write(f"berthage: {text}\n{stack}")
        sys.stderr.flush()


def write_lines_at_once() -> None:
    """Python holds back what is printed to a pipe or a file, and a kill would lose it."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.reconfigure(line_buffering=True)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def exit_now(code: int) -> NoReturn:
    flush_output()
    _end_process(code)
