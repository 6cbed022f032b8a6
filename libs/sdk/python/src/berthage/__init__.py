"""Write AI agents that Berthage can kill, move and resume."""

from ._definitions import (
    BlockingContext,
    Call,
    Concurrency,
    Confirmed,
    Context,
    RecoveryPolicy,
    Retry,
    Tool,
    Workflow,
    tool,
    workflow,
)
from ._errors import ChildRunError, StepError, UnknownOutcomeError, WaitTimeoutError
from ._serve import serve, serve_async

__version__ = "0.2.0"

__all__ = [
    "BlockingContext",
    "Call",
    "ChildRunError",
    "Concurrency",
    "Confirmed",
    "Context",
    "RecoveryPolicy",
    "Retry",
    "StepError",
    "Tool",
    "UnknownOutcomeError",
    "WaitTimeoutError",
    "Workflow",
    "serve",
    "serve_async",
    "tool",
    "workflow",
]
