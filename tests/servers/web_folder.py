"""An HTTPS server that stores what is PUT or POSTed in its working folder. Arguments: port, certificate, key.

The answer is lost when a new file's name holds "lost", and one with "secret" in its name cannot be read.
"""

import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path).lstrip("/")
        if "secret" in path:
            return self.send_error(403)
        self.send_response(200)
        self.send_header("Content-Length", os.path.getsize(path))
        self.end_headers()
        with open(path, "rb") as file:
            self.wfile.write(file.read())

    def do_PUT(self):
        self.store(unquote(self.path).lstrip("/"))

    def do_POST(self):
        self.store("posted/" + unquote(self.headers["Content-Disposition"].split('"')[1]))

    def store(self, path):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Authorization"] != "Bearer sesame":
            self.send_response(401)
        elif self.headers["If-None-Match"] == "*" and os.path.exists(path):
            self.send_response(412)
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(body)
            if "lost" in path:
                return
            self.send_response(201)
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[2:])
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
