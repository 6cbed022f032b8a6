"""What the server does about waits, for `berthage.testing`."""

import math
import time

from ._execution.wait_checks import MAX_WAIT_MS
from ._values import Json, to_json


class Clock:
    """Shared by a run and its descendants. It counts the time that has been skipped."""

    def __init__(self) -> None:
        self.now_ms = 0


class SimulatedWaits:
    """Decides how one run's waits end, and in which order."""

    def __init__(self, journal: dict[int, Json], clock: Clock) -> None:
        self.clock = clock
        # The name and the value of each signal that no wait has taken, oldest first.
        self.signals: list[tuple[str, str]] = []
        self.decided: list[Json] = []
        # By index: the deadline of each wait that has no outcome. A child has none.
        self.open: dict[int, int | None] = {}
        self._journal = journal

    def begin(self, step: Json) -> None:
        if "waitUntilMs" in step:
            deadline = math.floor(step["waitUntilMs"] - time.time() * 1000)
        else:
            deadline = self.clock.now_ms + step.get("waitMs", MAX_WAIT_MS)
        self.open[step["index"]] = None if step["kind"] == "child" else deadline

    def end(self, index: int, status: str, result: str | None = None) -> None:
        if index in self.open:
            del self.open[index]
            self.decided.append({"number": len(self.decided) + 1, "index": index, "status": status, "result": result})

    def decide(self) -> None:
        for signal in self.signals.copy():
            steps = (self._journal[index] for index in self.open)
            if step := next((one for one in steps if (one["kind"], one["name"]) == ("signal", signal[0])), None):
                self.signals.remove(signal)
                self.end(step["index"], "completed", signal[1])
        due = sorted((at, index) for index, at in self.open.items() if at is not None and at <= self.clock.now_ms)
        for _, index in due:
            step = self._journal[index]
            if step["kind"] == "signal":
                error = {"name": "WaitTimeoutError", "message": f"The signal {step['name']} did not come in time."}
                self.end(index, "failed", to_json(error).decode())
            else:
                self.end(index, "completed" if step["kind"] == "sleep" else "due")

    def settle_decided(self) -> bool:
        """Between attempts, journals the outcomes that no worker has. Says whether there were any."""
        self.decide()
        decided, self.decided = self.decided, []
        unrecorded = [
            one
            for one in decided
            if self._journal[one["index"]]["status"] == "waiting" and one["index"] not in self.open
        ]
        position = max((step.get("position", 0) for step in self._journal.values()), default=0) if unrecorded else 0
        for outcome in unrecorded:
            step = self._journal[outcome["index"]]
            if outcome["status"] == "due":
                step["status"] = "interrupted"
            else:
                position += 1
                step.update(status=outcome["status"], result=outcome["result"], position=position)
        return bool(unrecorded)

    def deadlines(self, only_stated: bool = False) -> list[int]:
        """A wait for a signal that states no timeout still ends after 366 days."""
        return [
            at
            for index, at in self.open.items()
            if at is not None and (not only_stated or self._journal[index].keys() & {"waitMs", "waitUntilMs"})
        ]
