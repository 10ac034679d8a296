"""A shop with planted faults: python3 shop.py PORT"""

import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

stock_lock = threading.Lock()


def read_stock() -> None:
    with stock_lock:
        pass


def recount_stock() -> None:
    with stock_lock:
        time.sleep(0.4)


def match_all() -> None:
    deadline = time.monotonic() + 0.2
    while time.monotonic() < deadline:
        pass


def build_report() -> None:
    for _ in range(200):
        bytearray(1 << 20)


ROUTES: dict[str, Callable[[], None]] = {"/recount": recount_stock, "/search": match_all, "/report": build_report}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        ROUTES.get(self.path, read_stock)()
        self.send_response_only(204)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
