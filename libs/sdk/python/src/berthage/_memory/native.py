"""What is asked of the C library directly. These calls keep the GIL, so no Python code allocates meanwhile."""

import functools
import gc
import operator
import os

from .kernel import read_file

_MFD_CLOEXEC = 1
_M_ARENA_MAX = -8

try:
    import ctypes

    _libc = ctypes.PyDLL(None)
    _libc.pread.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_long)
    _HAS_LIBC = True
except (ImportError, OSError, AttributeError, TypeError):
    # Python can be built without ctypes. The figures are then a little less exact.
    _HAS_LIBC = False


def read_at_once(file: int) -> bytes:
    """Reads without releasing the GIL. After `os.pread`, getting it back from a busy thread takes 5 ms or more."""
    if not _HAS_LIBC:
        return os.pread(file, 512, 0)
    buffer = ctypes.create_string_buffer(512)
    _libc.pread(file, buffer, 511, 0)
    return buffer.value


def read_file_at_once(path: str) -> bytes:
    if not _HAS_LIBC:
        return read_file(path)
    file = _libc.open(path.encode(), os.O_RDONLY | os.O_CLOEXEC)
    try:
        return read_at_once(file)
    finally:
        _libc.close(file)


def open_memory_file(size: int) -> int | None:
    """Many builds of Python lack `os.memfd_create`. A file in /dev/shm would crash the worker once that is full."""
    file: int = _libc.memfd_create(b"berthage", _MFD_CLOEXEC) if _HAS_LIBC and hasattr(_libc, "memfd_create") else -1
    if file < 0:
        return None
    os.ftruncate(file, size)
    return file


def share_one_arena() -> None:
    """Call before any thread starts. glibc gives threads arenas of their own, each of which can keep up to 64 MiB of
    freed pages that `malloc_trim` does not reach. Under the GIL, threads gain little from them.
    """
    if _HAS_LIBC and hasattr(_libc, "mallopt") and "MALLOC_ARENA_MAX" not in os.environ:
        _libc.mallopt(_M_ARENA_MAX, 1)


def return_freed_pages() -> None:
    """glibc keeps freed pages, which would pass for a leak, and the next run would use unseen. musl keeps none."""
    if _HAS_LIBC and hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def collect_and_return_pages() -> None:
    """No Python code runs between the two, or a busy thread would get the GIL and fill the freed pages again unseen."""
    calls = [functools.partial(gc.collect)] if gc.isenabled() else []
    if _HAS_LIBC and hasattr(_libc, "malloc_trim"):
        calls.append(functools.partial(_libc.malloc_trim, 0))
    list(map(operator.methodcaller("__call__"), calls))
