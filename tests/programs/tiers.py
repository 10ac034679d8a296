"""An HTTP server in front of another. Usage: tiers.py SOCKET [UPSTREAM | --tls PEM]. A socket is a port or a path."""
import http.client
import http.server
import socket
import socketserver
import ssl
import sys
import tempfile
import threading
import time

LOCK = threading.Lock()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        status = 500 if self.path == "/broken" else 200
        if len(sys.argv) == 3:
            self.ask_upstream(300 if self.path == "/many" else 1)
        elif self.path == "/hog":
            with LOCK:
                time.sleep(0.4)
        elif self.path.startswith("/items"):
            with LOCK:
                pass
        self.send_response(status)
        self.send_header("Content-Length", str(1 << 20 if self.path == "/file" else 0))
        self.end_headers()
        if self.path == "/file":
            with tempfile.TemporaryFile() as file:
                file.truncate(1 << 20)
                self.connection.sendfile(file, 0, 1 << 20)

    def ask_upstream(self, times):
        upstream = http.client.HTTPConnection("upstream")
        upstream.sock = socket.socket(socket.AF_UNIX)
        upstream.sock.connect(sys.argv[2])
        for _ in range(times):
            upstream.request("GET", self.path)
            upstream.getresponse().read()
        upstream.close()

    def log_message(self, *_):
        pass


class OverIpv6(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6


if not sys.argv[1].isdigit():
    server = socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler)
else:
    server = OverIpv6(("::ffff:127.0.0.1", int(sys.argv[1])), Handler)
server.daemon_threads = True
if "--tls" in sys.argv:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_address[1] if sys.argv[1].isdigit() else "ready", flush=True)
server.serve_forever()
