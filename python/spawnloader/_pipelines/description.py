"""One line of what `explain()` says of a pipeline."""

from typing import NamedTuple


class StepReport(NamedTuple):
    path: str
    step: str
    is_native: bool
    reason: str  # Why it runs in Python, or a remark on a native step.
