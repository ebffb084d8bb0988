"""Spends its time on the line that is marked, by the way that its first argument names, for so many seconds."""

import asyncio
import os
import sys
import threading
import time


def hot(end):
    while time.monotonic() < end:
        total = 0
        for i in range(20_000):
            total += (i * i % 7) * (i % 5) + (i * 3 % 11) * (i % 13) + (i ^ 9) * (i | 4)  # HOT
    return total


def middle(end):
    return sorted([end], key=hot)  # CALLS


def outer(end):
    middle(end)


def generate(end):
    yield outer(end)


async def task(end):
    await asyncio.sleep(0)
    outer(end)


async def serve(end):
    await task(end)


def größe(end):
    outer(end)


def doze(end):
    time.sleep(end - time.monotonic())  # WAITS


def main(way, end):
    print("up", flush=True)
    if way == "thread":
        threading.Thread(target=outer, args=[end]).start()
    elif way == "fork":
        if os.fork():
            os.wait()
        else:
            outer(end)
    elif way == "generator":
        for _ in generate(end):
            pass
    elif way == "coroutine":
        asyncio.run(serve(end))
    elif way == "unicode":
        größe(end)
    elif way == "wait":
        threading.Thread(target=doze, args=[end]).start()
    else:
        outer(end)


main(sys.argv[1], time.monotonic() + float(sys.argv[2]))
