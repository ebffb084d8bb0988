"""Runs a perf script, and calls its handlers as ferf says.

ferf sends pickles through a private socket: the modules and the command line, then lists of calls, then None.
All of them go through one Unpickler, because later ones refer to strings in earlier ones.
"""

from __future__ import annotations

import gc
import importlib.abc
import importlib.machinery
import importlib.util
import os
import pickle
import signal
import sys
import sysconfig
import traceback
import types
from collections.abc import Sequence
from typing import Any

SWITCHES = ("perf_db_export_mode", "perf_db_export_callchains", "perf_db_export_calls")


class Helpers(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves ferf's helper modules, when nothing on sys.path has their names."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        return importlib.util.spec_from_loader(name, self) if name in self.sources else None

    def exec_module(self, module: types.ModuleType) -> None:
        exec(compile(self.sources[module.__name__], f"<ferf's {module.__name__}>", "exec"), vars(module))  # noqa: S102 - running Python is the job


def mentions(word: bytes) -> bool:
    """Whether the script, or a module of its own that it has imported, has this word."""
    standard = sysconfig.get_path("stdlib")
    for module in list(sys.modules.values()):
        path = getattr(module, "__dict__", {}).get("__file__") or ""
        if path.endswith(".py") and ("-packages" in path or not path.startswith(standard)):
            try:
                with open(path, "rb") as source:
                    if word in source.read():
                        return True
            except OSError:
                continue
    return False


def describe(script: dict[str, Any]) -> str:
    """One line that tells ferf what is wanted: each handler with its count of arguments, and the switches."""
    words = [
        f"{name}={getattr(getattr(value, '__code__', None), 'co_argcount', 0)}"
        for name, value in script.items()
        if callable(value) and name.isidentifier()
    ]
    words += [f"+{switch}" for switch in SWITCHES if script.get(switch)]
    if mentions(b"perf_sample_src"):
        words.append("+source")
    if mentions(b"perf_sample_insn"):
        words.append("+instructions")
    if letters := sys.modules["perf_trace_context"].itrace:
        words.append("+itrace:" + ",".join(letters.split()))
    return " ".join(words) + "\n"


def serve(messages: pickle.Unpickler, socket: int, sources: dict[str, str], argv: list[str]) -> None:
    # A batch of calls is thousands of dictionaries. By default they would set off collections that find
    # nothing, and then full ones, which walk all that the script has gathered.
    gc.set_threshold(200_000)
    sys.meta_path.append(Helpers(sources))
    context: Any = importlib.import_module("perf_trace_context")
    main = types.ModuleType("__main__")
    script = vars(main)
    script.update(__file__=argv[0], perf_script_context=context.perf_script_context)
    sys.modules["__main__"], sys.argv = main, argv
    sys.path.insert(0, os.path.dirname(os.path.realpath(argv[0])))
    with open(argv[0], "rb") as source:
        exec(compile(source.read(), argv[0], "exec", dont_inherit=True), script)  # noqa: S102
    script.get("trace_begin", tuple)()

    # Ctrl-C makes ferf stop sending, so that the script still gets to report.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    with open(socket, "w", encoding="utf-8", closefd=False) as answer:
        answer.write(describe(script))
    while (calls := messages.load()) is not None:
        for name, arguments, context.current in calls:
            if name:
                script[name](*arguments)
            else:
                sys.stdout.write(*arguments)
    signal.signal(signal.SIGINT, interrupt)
    script.get("trace_end", tuple)()


def run(messages: pickle.Unpickler, socket: int, sources: dict[str, str], argv: list[str]) -> None:
    os.set_inheritable(socket, False)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        serve(messages, socket, sources, argv)
    except Exception as error:  # noqa: BLE001 - whatever the script raises is shown
        # The frames of this file would only be in the way.
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace)
        sys.exit(1)
