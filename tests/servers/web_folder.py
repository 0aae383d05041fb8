"""An HTTPS server that stores what is PUT or POSTed in its working folder. Arguments: port, certificate, key."""

import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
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
            self.send_response(201)
        self.end_headers()


server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[2:])
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
