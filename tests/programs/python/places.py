"""Sleeps in many kinds of places, and prints Python's own account of each: when, and the frames with their lines."""
import asyncio
import json
import sys
import time

truth = []


def pause():
    frame, frames = sys._getframe(1), []
    while frame:
        code = frame.f_code
        frames.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    began = time.monotonic_ns()
    time.sleep(0.15)
    truth.append({"from": began, "to": time.monotonic_ns(), "frames": frames[::-1]})


class Größe:
    def __init__(self, pauses):
        if pauses:
            pause()

    def __lt__(self, other):
        return [pause() for _ in range(1)] == []

    @property
    def 値(self):
        yield from (lambda: iter([pause()]))()  # noqa: PLC3002


def 𝒻_wide(depth):
    return 𝒻_wide(depth - 1) if depth else max(
        1,
        pause() or 2,
        3,
    )


async def awaits():
    await asyncio.sleep(0)
    pause()


# The interpreter specialises a constructor once it is warm.
for number in range(300):
    Größe(number == 299)
sorted([Größe(False), Größe(False)])
list(Größe(False).値)
𝒻_wide(300)
asyncio.run(awaits())
# Lines that are far apart in both directions, and a table that is longer than the kernel copies.
far = "def far(n):\n while n:\n  pause()" + "\n" * 400 + "  n -= 1\n" + "  n = n + 0 * n\n" * 1500 + "  pause()\nfar(2)"
exec(compile(far, "far away.py", "exec"))  # noqa: S102
print(json.dumps(truth))
