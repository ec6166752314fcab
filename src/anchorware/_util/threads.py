"""Thread limits. Our matrices are small, and on shared cores threads slow them down."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()  # scans the loaded libraries, which takes milliseconds


def one_thread() -> AbstractContextManager[Any]:
    return _controller().limit(limits=1)
