"""Small helpers for scripts: times, running statistics, and the names of errors and system calls."""

from __future__ import annotations

import errno
import functools
import importlib
import os
from collections.abc import Callable
from typing import Any

NSECS_PER_SEC = 10**9

# The operations and flags of futex(2).
FUTEX_WAIT = 0
FUTEX_WAKE = 1
FUTEX_PRIVATE_FLAG = 1 << 7
FUTEX_CLOCK_REALTIME = 1 << 8
FUTEX_CMD_MASK = ~(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME)


def nsecs(secs: int, nsecs: int) -> int:
    """A handler's two parts of the time as nanoseconds."""
    return NSECS_PER_SEC * secs + nsecs


def nsecs_secs(nsecs: int) -> int:
    """The whole seconds of a time in nanoseconds."""
    return nsecs // NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    """The nanoseconds since the last whole second."""
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> str:
    """A time in nanoseconds as text, such as `   12.000000345`."""
    seconds, fraction = divmod(int(nsecs), NSECS_PER_SEC)
    return f"{seconds:5}.{fraction:09}"


def avg(total: float, n: int) -> float:
    return total / n


def add_stats(dict: dict[Any, tuple[float, float, float, int]], key: Any, value: float) -> None:
    """Adds a value to the least, the greatest, the mean and the count that `dict` holds under `key`."""
    least, greatest, mean, count = dict.get(key, (value, value, value, 0))
    dict[key] = (min(least, value), max(greatest, value), mean + (value - mean) / (count + 1), count + 1)


def clear_term() -> None:
    """Moves the cursor home and erases the screen."""
    print("\033[H\033[2J")


def strerror(nr: int) -> str:
    """The name of an error number of either sign, such as ENOENT."""
    return errno.errorcode.get(abs(nr), f"Unknown {nr} errno")


@functools.lru_cache(maxsize=None)
def _syscall_namer() -> Callable[[int], str | None]:
    """Linux audit's Python module, where it is installed, knows this machine's system calls."""
    try:
        audit = importlib.import_module("audit")
        machine = audit.audit_name_to_machine(os.uname().machine)
    except (ImportError, AttributeError, OSError):
        return lambda _: None
    return lambda number: audit.audit_syscall_to_name(number, machine)


def syscall_name(id: int) -> str:
    """The name of a system call, or else its number as text."""
    try:
        return _syscall_namer()(id) or str(id)
    except (OSError, OverflowError):
        return str(id)
