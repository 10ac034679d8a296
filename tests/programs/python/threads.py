"""A forked child in which one thread hogs the GIL from another, and which then collects garbage."""
import gc
import os
import re
import threading
import time

has_begun = threading.Event()


def hog():
    has_begun.wait()
    re.match(r"(a+)+$", "a" * 23 + "b")


def victim(other):
    has_begun.set()
    while other.is_alive():
        time.sleep(0.001)


def litter():
    kept = [[] for _ in range(300_000)]
    for _ in range(10):
        gc.collect()
    return kept


if os.fork() == 0:
    thread = threading.Thread(target=hog)
    thread.start()
    victim(thread)
    litter()
else:
    os.wait()
