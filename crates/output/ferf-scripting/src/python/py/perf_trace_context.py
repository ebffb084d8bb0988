"""What a handler can ask about the event that it is called for."""

from __future__ import annotations

import configparser
import linecache
import os
from typing import Any

__all__ = [
    "common_flags",
    "common_lock_depth",
    "common_pc",
    "perf_config_get",
    "perf_sample_insn",
    "perf_sample_srccode",
    "perf_sample_srcline",
    "perf_script_context",
    "perf_set_itrace_options",
]

# There is only ever one event in hand, so every context stands for it.
perf_script_context = object()

# Set before each call: the preempt count, the flags, the lock depth, the instruction if it was wanted, and the file
# and line if they were.
current: tuple[Any, ...] | None = None

# The letters that the script chose; empty if the command line had --itrace.
itrace: str | None = "" if os.environ.pop("FERF_HAS_ITRACE", None) else None


def _part(index: int) -> int:
    return int(current[index]) if current else -1


def common_pc(context: object) -> int:
    return _part(0)


def common_flags(context: object) -> int:
    return _part(1)


def common_lock_depth(context: object) -> int:
    return _part(2)


def perf_sample_srcline(context: object) -> tuple[str | None, int]:
    if not current or len(current) < 6:
        raise RuntimeError(
            "source lines are looked up only for samples, and only if perf_sample_srcline or "
            "perf_sample_srccode is named in a file that is imported before trace_begin returns"
        )
    return current[4], current[5]


def perf_sample_srccode(context: object) -> tuple[str | None, int, str | None]:
    path, line = perf_sample_srcline(context)
    # Debug data can name anything, so only regular files are opened.
    code = linecache.getline(path, line) if path and os.path.isfile(path) else ""
    return path, line, code.rstrip("\n") if code else None


def perf_sample_insn(context: object) -> bytes | None:
    instruction: bytes | None = current[3] if current else None
    return instruction


def perf_set_itrace_options(context: object, options: str) -> int:
    """Chooses the samples of a hardware trace, before or in trace_begin. Returns 1 if they are chosen already."""
    global itrace
    if itrace is not None:
        return 1
    itrace = options
    return 0


def perf_config_get(name: str) -> str | None:
    config = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#", ";"))
    default = ["/etc/perfconfig", os.path.expanduser("~/.perfconfig")]
    for path in [os.environ["PERF_CONFIG"]] if "PERF_CONFIG" in os.environ else default:
        if os.path.isfile(path):
            with open(path, encoding="utf-8-sig") as text:
                # Indentation means nothing here, while configparser would take it for a continued value.
                config.read_file((line.strip() for line in text), path)
    section, _, key = name.partition(".")
    sections = [each for each in config.sections() if each.lower() == section.lower()]
    values = [config[each][key].strip('"') for each in sections if key in config[each]]
    return values[-1] if values else None
