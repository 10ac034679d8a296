"""An OTLP/HTTP receiver made of OpenTelemetry's generated types. It prints its port, and adds a line of JSON to
`received` for each request.

The arguments are `http`, or `https` with `server.pem`, and then what to do with each request; the last holds for the rest.
"""

import gzip
import hashlib
import importlib
import json
import ssl
import sys
import time
from collections import Counter
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyroscope

SERVICE = importlib.import_module("opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2")
SCRIPT = sys.argv[2:]


def weights(body: bytes) -> Counter[str]:
    """By service, type and innermost function."""
    request = SERVICE.ExportProfilesServiceRequest.FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size and request.resource_profiles
    pyroscope.ingest(body)
    tables, sums = request.dictionary, Counter[str]()
    for process in request.resource_profiles:
        service = next(each.value.string_value for each in process.resource.attributes if each.key == "service.name")
        for profile in process.scope_profiles[0].profiles:
            kind = tables.string_table[profile.sample_type.type_strindex]
            for sample in profile.samples:
                leaf = tables.location_table[tables.stack_table[sample.stack_index].location_indices[0]]
                name = tables.string_table[tables.function_table[leaf.lines[0].function_index].name_strindex]
                sums[f"{service} {kind} {name}"] += sum(sample.values)
    return sums


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        verb, _, detail = (SCRIPT.pop(0) if len(SCRIPT) > 1 else SCRIPT[0]).partition(":")
        if verb == "limit":
            verb = "413" if len(body) > int(detail) else "200"
        seen = {
            "verb": verb,
            "time": time.monotonic(),
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "bytes": len(body),
            "hash": hashlib.sha256(body).hexdigest(),
            "weights": weights(body),
        }
        with open("received", "a") as received:
            received.write(json.dumps(seen) + "\n")
        self.reply(verb, detail)

    def reply(self, verb: str, detail: str) -> None:
        response, complaint = SERVICE.ExportProfilesServiceResponse(), f"no: {self.headers['Authorization']}"
        if verb == "drop":
            self.close_connection = True
            return
        if verb == "hang":
            time.sleep(600)
        if verb == "partial":
            response.partial_success.rejected_profiles, response.partial_success.error_message = int(detail), complaint
        status = int(verb) if verb.isdigit() else 200
        # A google.rpc.Status, which the package lacks, has its message in field 2.
        body = response.SerializeToString() if status == 200 else bytes([0x12, len(complaint)]) + complaint.encode()
        if verb == "huge":
            body = bytes(5 << 20)
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        if status in (429, 503) and detail:
            self.send_header("Retry-After", formatdate(time.time() + 3, usegmt=True) if detail == "date" else detail)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if sys.argv[1] == "https":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
