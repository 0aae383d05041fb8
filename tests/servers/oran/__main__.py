"""Stands in for ICS, the DMaaP Message Router, consumers and an HTTP proxy, on one loopback port.

Arguments: the port, or 0 for any; for HTTPS also a certificate and its key. It prints the port once it listens.
GET /state tells all that has happened.
"""

import json
import re
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import consumers
import ics
import router


def state(_call):
    return 200, {"ics": ics.state, "router": router.state, "received": consumers.received, "calls": consumers.calls}


ROUTES = {**ics.ROUTES, **router.ROUTES, **consumers.ROUTES, "GET /state": state}


class Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        url = urlsplit(self.path)
        self.query, self.missing_bytes = dict(parse_qsl(url.query)), 0
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        status, body = 404, {"detail": "no such route"}
        for pattern, route in ROUTES.items():
            if found := re.fullmatch(pattern, f"{self.command} {url.path}"):
                status, body = route(self, *map(unquote, found.groups()))
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body) + self.missing_bytes)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection |= self.missing_bytes > 0

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *arguments):
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(*arguments)


server = Server(("127.0.0.1", int(sys.argv[1])), Call)
if sys.argv[2:]:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[2:])
    context.load_verify_locations(sys.argv[2])
    context.verify_mode = ssl.CERT_OPTIONAL
    server.socket = context.wrap_socket(server.socket, server_side=True)
    ics.trust(sys.argv[2])
print(server.server_port, flush=True)
server.serve_forever()
