MIB = 1024 * 1024


def load_logs(service: str, mebibytes: int) -> list[bytes]:
    """Stands in for a log store: makes up a service's logs, one MiB to a chunk, and holds them all in memory."""
    line = f"{service} INFO request served in 12 ms\n".encode()
    quiet = line * (MIB // len(line))
    error = f"{service} ERROR upstream timeout\n".encode()
    return [(error if at % 16 == 0 else line) + quiet for at in range(mebibytes)]


def count_matches(chunks: list[bytes], pattern: str) -> int:
    return sum(pattern.encode() in chunk for chunk in chunks)
