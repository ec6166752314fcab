"""Stopwatches."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result, and the seconds that passed."""
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def processor_timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result, and the processor's seconds, which other work on the machine hardly changes."""
    start = time.process_time()
    return call(), time.process_time() - start
