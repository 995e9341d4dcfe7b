"""What a `BufferManager` has done, for its logger."""

from nki_frontend.nkilib.logging import Logger, LogLevel


class AllocationLog:
    """The events since the last flush, indented by scope, and the peaks since the start."""

    def __init__(self, logger: Logger, total: int) -> None:
        self._logger = logger
        self._total = total
        self._events: list[str] = []
        self._allocations = self._peak_stack = self._peak_heap = self._peak = 0

    def event(self, depth: int, text: str) -> None:
        self._events.append("  " * (depth + 1) + text)

    def count_allocation(self, stack: int, heap: int) -> None:
        """Note an allocation that left so many bytes in use."""
        self._allocations += 1
        self._peak_stack = max(self._peak_stack, stack)
        self._peak_heap = max(self._peak_heap, heap)
        self._peak = max(self._peak, stack + heap)

    def flush(self, level: LogLevel) -> None:
        events, self._events = self._events, []
        if events:
            self._logger.log(level, "\n".join(["Allocations:", *events]))

    def statistics(self, level: LogLevel) -> None:
        self._logger.log(
            level,
            f"Peak use: {self._peak} of {self._total} B "
            f"(stack {self._peak_stack} B, heap {self._peak_heap} B), "
            f"allocations: {self._allocations}",
        )
