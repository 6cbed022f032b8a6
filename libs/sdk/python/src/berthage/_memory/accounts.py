"""What one run or one step holds, and how a change in the heap is shared out among them."""

import functools
import math
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from .kernel import MIB, PAGE

if TYPE_CHECKING:
    from .ledger import Ledger
    from .sites import Site

_HUGE_PAGE = 2 * MIB
_MAX_SITES = 64
_EFFORT_FADES_S = 0.1


class Account:
    """The memory of one open step or one run. A run's account also takes over what its finished steps have left."""

    # The defaults are on the class, because most accounts never change them and each step makes one.
    heap = tmpfs = children = slot = 0
    faults = 0
    """The page faults of this account's code since the ledger was last settled."""
    faulting_s = 0.0
    """The CPU time of its turns that may have brought huge pages. Time in the kernel counts twice."""
    active_in = -2
    """The number of the last settlement before which its code had run."""
    _effort = _effort_at = 0.0
    last_site: "Site | None" = None
    is_open = True
    is_traced = False
    is_churning = False
    """Whether this account's code has been seen to free most of what it allocates."""
    # These two are kept for a run, and include its steps.
    total = peak = 0

    def __init__(self, ledger: "Ledger", name: str = "", place: int = 0, run: "Account | None" = None) -> None:
        self.ledger = ledger
        self.name = name
        """A step's name, or a run's token."""
        self.place = place
        self._run = run

    @property
    def run(self) -> "Account":
        return self._run or self

    @functools.cached_property
    def sites(self) -> dict["Site", int]:
        return {}

    @functools.cached_property
    def faults_by_site(self) -> dict["Site", int]:
        return {}

    @property
    def held(self) -> int:
        return self.heap + self.tmpfs + self.children

    @property
    def effort(self) -> float:
        """Recent time in the kernel, which is the sign of memory that came without page faults."""
        return self._effort * math.exp((self._effort_at - time.monotonic()) / _EFFORT_FADES_S)

    def add_effort(self, cpu_s: float, kernel_s: float) -> None:
        # Time in the kernel is known only to the clock tick, so a tenth of all CPU time counts too.
        self._effort, self._effort_at = self.effort + kernel_s + cpu_s / 10, time.monotonic()

    def gain(self, size: int) -> None:
        self.heap += size
        seen = self.faults_by_site or ({self.last_site: 1} if self.last_site else {})
        faults = sum(seen.values())
        self.add_sites((site, size * count // faults) for site, count in seen.items())

    def lose(self, size: int) -> None:
        self.heap -= size
        excess = sum(self.sites.values()) - self.heap
        latest_first = list(self.sites)[::-1]
        # Nothing says which memory was freed. A site of just that size is the likeliest, and then the latest.
        for site in sorted(latest_first, key=lambda site: abs(self.sites[site] - size) > size / 8):
            if excess <= 0:
                return
            taken = min(excess, self.sites[site])
            self.sites[site] -= taken
            excess -= taken

    def take_over(self, other: "Account") -> None:
        self.heap += other.heap
        self.tmpfs += other.tmpfs
        self.add_sites(other.sites.items())
        other.heap = other.tmpfs = other.children = 0
        other.sites = {}

    def add_sites(self, amounts: Iterable[tuple["Site", int]]) -> None:
        for site, size in amounts:
            self.sites[site] = self.sites.pop(site, 0) + size
        while len(self.sites) > _MAX_SITES:
            del self.sites[min(self.sites, key=self.sites.__getitem__)]


class Rise(NamedTuple):
    """What the heap has gained since the ledger was last settled. After a fall, the size is negative."""

    size: int
    faults: int
    """The page faults of the whole process, with those of code that belongs to no run."""
    during_reading: int
    """The part of the size that came while the threads were being read, so that its faults may not be counted yet."""


def share_rise(rise: Rise, active: Iterable[Account]) -> dict[Account, int]:
    """Gives each account the pages that it touched."""
    shares = {account: account.faults * PAGE for account in active if account.faults}
    # One fault can bring a huge page, which numpy asks for. Clearing those pages takes time.
    beyond = rise.size - rise.faults * PAGE
    able = [account for account in shares if account.faults * _HUGE_PAGE + rise.during_reading >= beyond >= MIB]
    if able:
        shares[max(able, key=lambda account: account.faulting_s)] += beyond
    return shares


def share_fall(fall: int, holdings: dict[Account, int], first: Sequence[Account], now: int) -> dict[Account, int]:
    """Guesses who freed memory, since nothing says so. Code that ran just before settlement `now` is likeliest."""

    def likelihood(account: Account) -> tuple[int, ...]:
        recency = max(0, 2 + account.active_in - now)
        # Among those the smallest goes first, because a mistake is then no larger than what that one holds.
        size = -holdings[account] if recency else holdings[account]
        return account in first, bool(recency and account.is_churning), recency, size

    shares = {}
    for account in sorted(holdings, key=likelihood, reverse=True) if fall > 0 else ():
        shares[account] = min(fall, holdings[account])
        fall -= shares[account]
        if not fall:
            break
    return shares
