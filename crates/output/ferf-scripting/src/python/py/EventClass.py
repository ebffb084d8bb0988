"""Samples as objects. Raw data that is an Intel PEBS record becomes attributes."""

from __future__ import annotations

import sys
from typing import ClassVar

EVTYPE_GENERIC, EVTYPE_PEBS, EVTYPE_PEBS_LL, EVTYPE_IBS = range(4)


class PerfEvent:
    """Any sample."""

    _TYPE: ClassVar[int] = EVTYPE_GENERIC
    # The attribute for each 64-bit word of the raw data, and the class's own count of instances.
    _WORDS: ClassVar[tuple[str, ...]] = ()
    _COUNTER: ClassVar[str] = "event_num"
    event_num = 0

    def __init__(self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int | None = None) -> None:
        self.name, self.comm, self.dso, self.symbol, self.raw_buf = name, comm, dso, symbol, raw_buf
        self.ev_type = self._TYPE if ev_type is None else ev_type
        for index, word in enumerate(self._WORDS):
            setattr(self, word, int.from_bytes(raw_buf[8 * index : 8 * index + 8], sys.byteorder))
        for kind in type(self).__mro__:
            if counter := vars(kind).get("_COUNTER"):
                setattr(kind, counter, getattr(kind, counter) + 1)

    def show(self) -> None:
        print(f"PMU event: name={self.name:>12}, symbol={self.symbol:>24}, comm={self.comm:>8}, dso={self.dso:>12}")


class PebsEvent(PerfEvent):
    """The basic PEBS record of Intel's manual (volume 3B): the flags, the address and the integer registers."""

    _TYPE = EVTYPE_PEBS
    _WORDS = ("flags", "ip", "ax", "bx", "cx", "dx", "si", "di", "bp", "sp", *(f"r{n}" for n in range(8, 16)))
    _COUNTER = "pebs_num"
    pebs_num = 0


class PebsNHM(PebsEvent):
    """Nehalem's record adds the overflow status, and a load's linear address, data source and latency."""

    _TYPE = EVTYPE_PEBS_LL
    _WORDS = (*PebsEvent._WORDS, "status", "dla", "dse", "lat")
    _COUNTER = "pebs_nhm_num"
    pebs_nhm_num = 0


_BY_SIZE = {8 * len(kind._WORDS): kind for kind in (PebsEvent, PebsNHM)}


def create_event(name: str, comm: str, dso: str, symbol: str, raw_buf: bytes) -> PerfEvent:
    """An object of the class whose record has the size of `raw_buf`."""
    return _BY_SIZE.get(len(raw_buf), PerfEvent)(name, comm, dso, symbol, raw_buf)
