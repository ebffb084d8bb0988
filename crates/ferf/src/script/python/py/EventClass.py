"""Samples as objects, with the registers of Intel's PEBS records when the raw data is one."""

from __future__ import annotations

import struct

EVTYPE_GENERIC, EVTYPE_PEBS, EVTYPE_PEBS_LL, EVTYPE_IBS = range(4)


class PerfEvent:
    event_num = 0

    def __init__(
        self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int = EVTYPE_GENERIC
    ) -> None:
        self.name, self.comm, self.dso, self.symbol = name, comm, dso, symbol
        self.raw_buf, self.ev_type = raw_buf, ev_type
        PerfEvent.event_num += 1

    def show(self) -> None:
        print(f"PMU event: name={self.name:>12}, symbol={self.symbol:>24}, comm={self.comm:>8}, dso={self.dso:>12}")

    def _read_words(self, offset: int, names: str) -> None:
        fields = names.split()
        vars(self).update(zip(fields, struct.unpack_from(f"{len(fields)}Q", self.raw_buf, offset)))


class PebsEvent(PerfEvent):
    pebs_num = 0

    def __init__(self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int = EVTYPE_PEBS) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        self._read_words(0, "flags ip ax bx cx dx si di bp sp")
        PebsEvent.pebs_num += 1


class PebsNHM(PebsEvent):
    """With load latency, as Nehalem and later CPUs write it."""

    pebs_nhm_num = 0

    def __init__(
        self, name: str, comm: str, dso: str, symbol: str, raw_buf: bytes, ev_type: int = EVTYPE_PEBS_LL
    ) -> None:
        super().__init__(name, comm, dso, symbol, raw_buf, ev_type)
        self._read_words(144, "status dla dse lat")
        PebsNHM.pebs_nhm_num += 1


def create_event(name: str, comm: str, dso: str, symbol: str, raw_buf: bytes) -> PerfEvent:
    """Only the size of the raw data tells the kinds apart."""
    kind = {144: PebsEvent, 176: PebsNHM}.get(len(raw_buf), PerfEvent)
    return kind(name, comm, dso, symbol, raw_buf)
