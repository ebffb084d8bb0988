"""Nested dictionaries, and the names of tracepoints' flags and constants."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass as _dataclass
from typing import Any as _Any


def autodict() -> defaultdict[_Any, _Any]:
    """A dictionary that grows another of its kind under any key that is asked for."""
    return defaultdict(autodict)


# By event and field. Each has "values", and flags have a "delim" too.
flag_fields = autodict()
symbolic_fields = autodict()

trace_flags = dict(
    zip((0, 1, 2, 4, 8, 16), ["NONE", "IRQS_OFF", "IRQS_NOSUPPORT", "NEED_RESCHED", "HARDIRQ", "SOFTIRQ"])
)


def _names_of_bits(names: dict[int, str], value: int) -> list[str]:
    if value == 0:
        return [names[0]] if 0 in names else []
    found = []
    for mask in sorted(filter(None, names)):
        if value & mask == mask:
            found.append(names[mask])
            value ^= mask
    return found


def define_flag_field(event_name: str, field_name: str, delim: str) -> None:
    flag_fields[event_name][field_name].update(delim=delim)


def define_flag_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    flag_fields[event_name][field_name]["values"].update({value: field_str})


def define_symbolic_field(event_name: str, field_name: str) -> None:
    symbolic_fields[event_name].setdefault(field_name, autodict())


def define_symbolic_value(event_name: str, field_name: str, value: int, field_str: str) -> None:
    symbolic_fields[event_name][field_name]["values"].update({value: field_str})


def flag_str(event_name: str, field_name: str, value: int) -> str:
    field = flag_fields[event_name][field_name]
    delimiter = field.get("delim")
    return (f" {delimiter} " if delimiter else "").join(_names_of_bits(field.get("values", {}), value))


def symbol_str(event_name: str, field_name: str, value: int) -> str:
    return str(symbolic_fields[event_name][field_name].get("values", {}).get(value, ""))


def trace_flag_str(value: int) -> str:
    return " | ".join(_names_of_bits(trace_flags, value))


def taskState(state: int) -> str:
    return {0: "R", 1: "S", 2: "D", 64: "DEAD"}.get(state, "Unknown")


@_dataclass(eq=False)
class EventHeaders:
    """The arguments that every tracepoint handler gets."""

    cpu: int
    secs: int
    nsecs: int
    pid: int
    comm: str
    callchain: list[_Any]

    def ts(self) -> int:
        return self.secs * 1_000_000_000 + self.nsecs

    def ts_format(self) -> str:
        return f"{self.secs}.{self.nsecs // 1000}"
