"""Small conversions that perf scripts share."""

from __future__ import annotations

import errno
import importlib as _importlib
import os  # noqa: F401  (scripts get it through `from Util import *`)
from functools import lru_cache as _lru_cache
from typing import Any as _Any

FUTEX_WAIT, FUTEX_WAKE, FUTEX_PRIVATE_FLAG, FUTEX_CLOCK_REALTIME = 0, 1, 1 << 7, 1 << 8
FUTEX_CMD_MASK = ~FUTEX_PRIVATE_FLAG & ~FUTEX_CLOCK_REALTIME
NSECS_PER_SEC = 10**9


def avg(total: float, n: float) -> float:
    return total / n


def nsecs(secs: int, nsecs: int) -> int:
    return nsecs + NSECS_PER_SEC * secs


def nsecs_secs(nsecs: int) -> float:
    return nsecs / NSECS_PER_SEC


def nsecs_nsecs(nsecs: int) -> int:
    return nsecs % NSECS_PER_SEC


def nsecs_str(nsecs: int) -> tuple[str]:
    """In a tuple, as scripts written for perf expect."""
    whole, fraction = divmod(nsecs, NSECS_PER_SEC)
    return (f"{whole:5}.{fraction:09}",)


def add_stats(dict: _Any, key: object, value: float) -> None:
    """Keeps the least, the most, a mean in which each value weighs as much as all before it, and the count."""
    least, most, mean, count = dict.get(key, (value, value, value, 0))
    dict[key] = (min(least, value), max(most, value), (mean + value) / 2 if count else value, count + 1)


def clear_term() -> None:
    print("\033[H\033[2J")


@_lru_cache(maxsize=None)
def syscall_name(id: int) -> str:
    """The number itself, unless Python's `audit` module is installed."""
    try:
        audit = _importlib.import_module("audit")
    except ImportError:
        return str(id)
    return str(audit.audit_syscall_to_name(id, audit.audit_detect_machine()) or id)


def strerror(nr: int) -> str:
    return errno.errorcode.get(abs(nr), f"Unknown {nr} errno")
