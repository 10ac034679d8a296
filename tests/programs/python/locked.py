"""locked.py PORT: a threaded server, in which /restock holds the lock that /stock needs."""

import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

lock = threading.Lock()
# On a slow machine, either request may get to the lock long before the other.
is_held, is_wanted = threading.Event(), threading.Event()


def call_supplier():
    with lock:
        is_held.set()
        is_wanted.wait()
        time.sleep(1)


def read_stock():
    is_held.wait()
    is_wanted.set()
    with lock:
        pass


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        {"/restock": call_supplier, "/stock": read_stock}.get(self.path, int)()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
