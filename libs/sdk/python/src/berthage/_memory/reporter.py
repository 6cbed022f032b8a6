"""Decides when the server is told of the worker's memory, and what."""

from __future__ import annotations

import os
import time

from . import board as at
from .board import SLOTS, Board, parts_of
from .kernel import MIB, PAGE, activity_in, has_killed, heap_in, read_file, to_mib, working_set_in
from .sites import largest_sites

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .sites import Site

_REPORT_ABOVE_SHARE = 0.4
_ASSUMED_LIMIT_MIB = 1024
# A notch is a 32nd of the limit. At three quarters of it, a container asks to grow.
_NEAR_LIMIT_NOTCHES = 24
_FASTEST_BYTES_PER_S = 3000 * MIB
_TIMELINE_S = 30
_HUGE_PAGE = 2 * MIB


class Reporter:
    """`find_site` is given a thread that has allocated much that the ledger has not seen."""

    def __init__(
        self, board: Board, pid: int, cgroup: str | None, find_site: Callable[[int], Site | None] | None = None
    ) -> None:
        self._board = board
        self._pid = pid
        self._cgroup = cgroup
        self._find_site = find_site
        self._statm = open(f"/proc/{pid}/statm", "rb", buffering=0)  # noqa: SIM115
        self._memory_stat = open(f"{cgroup}/memory.stat", "rb", buffering=0) if cgroup else None  # noqa: SIM115
        first_limit = board.figures[at.LIMIT_MIB] * MIB
        self._report_above = first_limit * _REPORT_ABOVE_SHARE or float("inf")
        self._notes: dict[str, Any] = board.read_notes()
        self._timeline: list[tuple[float, int, dict[str, int]]] = []
        self._heap = self._total = self._tmpfs = self._told_total = self._told_news = 0
        self._told_at = self._moved_at = 0.0
        self._was_high = False

    def close(self) -> None:
        self._statm.close()
        if self._memory_stat:
            self._memory_stat.close()

    @property
    def pause_s(self) -> float:
        """How long to wait before the next measurement."""
        if time.monotonic() - self._moved_at < 0.5:
            return 0.004
        room = max(self._report_above - self._total, 2 * self._notch)
        return min(0.1, max(0.015, room / _FASTEST_BYTES_PER_S))

    def look(self, unanswered: int) -> dict[str, Any] | None:
        """Returns a report if one is due. Raises ProcessLookupError once the worker has gone."""
        self._measure()
        now, figures = time.monotonic(), self._board.figures
        last_at, last_total, _ = self._timeline[-1] if self._timeline else (0, 0, None)
        has_moved = abs(self._total - last_total) >= self._notch / 2
        if has_moved and self._timeline:
            self._moved_at = now
        is_high = self._total > self._report_above or figures[at.SUSPECTS] > 0
        change = self._total - self._told_total
        if unanswered:
            # A slow answer must not leave the server with a report from long before the kill.
            is_due = is_high and unanswered < 4 and change >= 4 * self._notch
        elif is_high:
            is_due = self._is_news(change) or now - self._told_at >= 1
        else:
            # One more report follows a fall. Otherwise the last would blame a run for memory that it has given back.
            is_due = self._was_high
        if is_due or (not unanswered and figures[at.NEWS] != self._told_news):
            self._was_high = is_high
            report = self.report()
            # Once the kernel has killed a child, the last report is the evidence, and no later one may replace it.
            events = (read_file(f"{self._cgroup}/memory.{name}") for name in ("events", "oom_control"))
            return None if self._cgroup and any(map(has_killed, events)) else report
        if has_moved or now - last_at >= 1:
            self._note_moment(self._runs(self._unsettled()[0], {}))
        return None

    def report(self) -> dict[str, Any]:
        figures = self._board.figures
        self._told_news = figures[at.NEWS]
        notes = self._notes = self._board.read_notes() or self._notes
        self._measure()
        unsettled, busiest_thread = self._unsettled()
        sites = list(notes["sites"])
        if self._find_site and busiest_thread and (site := self._find_site(busiest_thread)):
            sites.append((site, max(unsettled.values())))
        processes, grown = self._processes()
        runs = self._runs(unsettled, grown)
        self._note_moment(runs)
        self._told_at, self._told_total = time.monotonic(), self._total
        figures[at.SEQUENCE] += 1
        return {
            "sequence": figures[at.SEQUENCE],
            "memoryMib": to_mib(self._total),
            "baseMib": to_mib(notes["base"]),
            # Python keeps objects and buffers in one heap, and does not say how much is which.
            "heapMib": to_mib(self._heap),
            "buffersMib": None,
            "childrenMib": to_mib(notes["children"] + sum(grown.values())),
            "tmpfsMib": to_mib(self._tmpfs) if self._memory_stat else None,
            "runs": runs,
            "sites": largest_sites(sites, notes["folder"]),
            "processes": processes,
            "timeline": [
                {
                    "agoMs": round((self._told_at - then) * 1000),
                    "memoryMib": to_mib(total),
                    "runsMib": [held.get(run["token"], 0) for run in runs[:8]],
                }
                for then, total, held in self._timeline
            ],
            "floors": [{"endedRuns": ended, "memoryMib": to_mib(size)} for ended, size in notes["floors"]],
            "leakSites": largest_sites(notes["leakSites"], notes["folder"]),
            "refusal": notes["refusal"],
        }

    @property
    def _notch(self) -> int:
        return (self._board.figures[at.LIMIT_MIB] or _ASSUMED_LIMIT_MIB) * MIB // 32

    def _is_news(self, change: int) -> bool:
        """Each report costs the server time, so they come often only near the limit, where the next may be the last."""
        near = _NEAR_LIMIT_NOTCHES * self._notch
        if self._total < near:
            return abs(change) >= 4 * self._notch
        return self._told_total < near or change >= self._notch or change <= -2 * self._notch

    def _measure(self) -> None:
        figures = self._board.figures
        settled = figures[at.HEAP]
        self._heap = heap_in(os.pread(self._statm.fileno(), 256, 0))
        if not self._heap:
            raise ProcessLookupError
        # If the ledger was settled meanwhile, this figure may be from before a fall, and would pass for a new peak.
        if figures[at.HEAP] == settled:
            figures[at.HEAP_SEEN] = max(figures[at.HEAP_SEEN], self._heap)
        if self._memory_stat:
            total, self._tmpfs = working_set_in(os.pread(self._memory_stat.fileno(), 8192, 0))
            self._total = max(total, self._heap)
        else:
            self._total = self._heap + self._board.children[0]

    def _unsettled(self) -> tuple[dict[int, int], int | None]:
        """Shares out, by place, what the heap has gained since the ledger was settled. Also names the main taker."""
        board = self._board
        for _ in range(3):
            settled = board.figures[at.HEAP]
            rise = self._heap - settled
            if rise < 2 * MIB:
                break
            takers = []
            for row in range(board.figures[at.THREADS_USED]):
                thread, place, counted = board.thread_id[row], board.thread_place[row], board.thread_faults[row]
                if thread and place:
                    is_running, faults, _ = activity_in(read_file(f"/proc/{self._pid}/task/{thread}/stat"))
                    if faults > counted:
                        takers.append((is_running, (faults - counted) * PAGE, place, thread))
            if board.figures[at.HEAP] == settled:
                return _share_out(rise, takers)
        return {}, None

    def _processes(self) -> tuple[list[dict[str, Any]], dict[int, int]]:
        """The largest child processes, and by place what they have gained since the worker last looked."""
        processes, grown = [], dict[int, int]()
        for pid, place, token, command, size, heap_then in self._notes["processes"]:
            # One that has gone keeps its figure, since the kernel may just have killed it.
            heap = heap_in(read_file(f"/proc/{pid}/statm"))
            growth = max(0, heap - heap_then)
            grown[place] = grown.get(place, 0) + growth
            processes.append({"command": command, "memoryMib": to_mib(size + growth), "token": token})
        return sorted(processes, key=lambda process: -process["memoryMib"]), grown

    def _runs(self, unsettled: dict[int, int], grown: dict[int, int]) -> list[dict[str, Any]]:
        board = self._board
        slots = {place: slot for slot in range(1, board.figures[at.SLOTS_USED]) if (place := board.place[slot])}
        added: dict[int, dict[int, int]] = {place: {} for place in slots if place < SLOTS}
        for place in slots.keys() | unsettled.keys() | grown.keys():
            added.get(place % SLOTS, {})[place] = unsettled.get(place, 0) + grown.get(place, 0)
        runs: list[dict[str, Any]] = [
            {
                "token": token,
                "memoryMib": to_mib(min(self._total, board.held[run] + sum(places.values()))),
                "childrenMib": to_mib(board.children[run] + sum(grown.get(place, 0) for place in places)),
                "openSteps": board.open_steps[run],
                "step": self._largest_step(places, slots),
            }
            for run, places in added.items()
            if (token := board.read_label(run))
        ]
        return sorted(runs, key=lambda run: -run["memoryMib"])[:100]

    def _largest_step(self, added: dict[int, int], slots: dict[int, int]) -> dict[str, Any] | None:
        board = self._board
        sizes = {one: size + (board.held[slots[one]] if one in slots else 0) for one, size in added.items()}
        size, place = max(((size, place) for place, size in sizes.items() if place >= SLOTS), default=(0, 0))
        _, index, name_number = parts_of(place)
        name = place and (board.read_label(slots[place]) if place in slots else board.read_name(name_number))
        return {"index": index, "name": name, "memoryMib": to_mib(size)} if name else None

    def _note_moment(self, runs: list[dict[str, Any]]) -> None:
        now = time.monotonic()
        self._timeline = [moment for moment in self._timeline[-99:] if now - moment[0] <= _TIMELINE_S]
        self._timeline.append((now, self._total, {run["token"]: run["memoryMib"] for run in runs[:16]}))


def _share_out(rise: int, takers: list[tuple[bool, int, int, int]]) -> tuple[dict[int, int], int | None]:
    if not takers:
        return {}, None
    touched = sum(size for _, size, _, _ in takers)
    shares: dict[int, int] = {}
    for _, size, place, _ in takers:
        shares[place] = shares.get(place, 0) + size * min(rise, touched) // touched
    # One fault can bring a huge page, which numpy asks for.
    is_running, size, place, thread = max(takers)
    if is_running and 0 < rise - touched <= size // PAGE * _HUGE_PAGE:
        shares[place] += rise - touched
    return shares, thread if is_running and shares[place] >= 0.9 * rise else None
