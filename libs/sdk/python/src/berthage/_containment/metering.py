"""Tells the memory ledger whose code each thread, and each turn of the event loop, is running."""

import threading
from collections.abc import Coroutine, Generator
from types import coroutine
from typing import Any

from .._ownership import Owner


def meter_thread_for(thread: threading.Thread, owner: Owner | None, is_new: bool = False) -> None:
    """Call this on the thread itself, and call it again with None before the thread ends."""
    meter = vars(thread).pop("_berthage_meter", None)
    if meter:
        meter.close()
    account = owner and owner.account
    if account and (meter := account.ledger.meter_this_thread(is_new)):
        vars(thread)["_berthage_meter"] = meter
        meter.enter(account)


@coroutine
def run_metered(work: Coroutine[Any, Any, Any], owner: Owner) -> Generator[Any, Any, Any]:
    """Awaits `work`, on a loop whose callbacks cannot be wrapped."""
    error: BaseException | None = None
    while True:
        account = owner.account
        if account:
            account.ledger.loop_meter.enter(account)
        try:
            awaited = work.throw(error) if error else work.send(None)
        except StopIteration as end:
            return end.value
        finally:
            error = None
            if account and not owner.run.is_forked:
                account.ledger.loop_meter.leave()
        try:
            yield awaited
        except BaseException as thrown:
            error = thrown
