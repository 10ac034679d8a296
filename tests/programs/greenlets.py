"""Works in a greenlet that was started deep in a C stack, which has since been put to other uses."""

import time
import zlib

import greenlet  # type: ignore[import-untyped,unused-ignore]


def work() -> None:
    main.switch()
    while time.process_time() < 0.4:
        zlib.crc32(bytes(1 << 20))


def start(depth: int) -> None:
    list(map(start, [depth - 1])) if depth else worker.switch()


main = greenlet.getcurrent()
worker = greenlet.greenlet(work)
start(5)
worker.switch()
