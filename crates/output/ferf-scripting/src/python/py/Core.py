"""Names for the flags and constants in tracepoints' fields, and a dictionary that nests by itself."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

# Scripts import everything from here, and some count on getting defaultdict that way.
__all__ = [
    "EventHeaders",
    "autodict",
    "defaultdict",
    "define_flag_field",
    "define_flag_value",
    "define_symbolic_field",
    "define_symbolic_value",
    "flag_str",
    "symbol_str",
    "taskState",
    "trace_flag_str",
]


def autodict() -> defaultdict[Any, Any]:
    """A dictionary in which a missing key holds another such dictionary."""
    return defaultdict(autodict)


@dataclass
class _Names:
    """The names that a `print fmt` gives to the values of one field."""

    by_value: dict[int, str] = field(default_factory=dict)
    delimiter: str = ""

    def of_bits(self, bits: int) -> str:
        """Names each bit at most once, from the lowest mask up. Bits without a name are left out."""
        if bits == 0:
            return self.by_value.get(0, "")
        found = []
        for mask, name in sorted(self.by_value.items()):
            if mask != 0 and mask & ~bits == 0:
                found.append(name)
                bits ^= mask
        return (f" {self.delimiter} " if self.delimiter else "").join(found)


# By event and field. ferf calls the define_ functions before a tracepoint's first sample.
_flags: defaultdict[tuple[str, str], _Names] = defaultdict(_Names)
_constants: defaultdict[tuple[str, str], _Names] = defaultdict(_Names)

_COMMON_FLAGS = _Names(
    {0: "NONE", 1: "IRQS_OFF", 2: "IRQS_NOSUPPORT", 4: "NEED_RESCHED", 8: "HARDIRQ", 16: "SOFTIRQ"}, "|"
)


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    _flags[event_name, field_name].delimiter = delim


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    _flags[event_name, field_name].by_value[value] = field_str


def define_symbolic_field(event_name: str, field_name: str) -> None:
    _constants.setdefault((event_name, field_name), _Names())


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    _constants[event_name, field_name].by_value[value] = field_str


def flag_str(event_name: str, field_name: str, value: int) -> str:
    """The names of the flags that are set in a field's value."""
    return _flags[event_name, field_name].of_bits(value)


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    """The name of a field's value; empty if it has none."""
    return _constants[event_name, field_name].by_value.get(value, "")


def trace_flag_str(value: int) -> str:
    """The names of the bits in what `common_flags(context)` returns."""
    return _COMMON_FLAGS.of_bits(value)


def taskState(state: int) -> str:
    """The short name of `prev_state` in sched:sched_switch."""
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


@dataclass(eq=False)
class EventHeaders:
    """The arguments that every tracepoint's handler gets, in their order."""

    cpu: int
    secs: int
    nsecs: int
    pid: int
    comm: str
    callchain: list[dict[str, Any]]

    def ts(self) -> int:
        """The time in nanoseconds."""
        return self.secs * 10**9 + self.nsecs

    def ts_format(self) -> str:
        """The time in seconds, to the microsecond."""
        return f"{self.secs}.{self.nsecs // 1000:06}"
