"""A chat tool's hook, which stores each JSON document that is posted to it in files/. Argument: port.

While the working folder has a file "refuse", it answers 403.
"""

import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if os.path.exists("refuse") or self.headers["Content-Type"] != "application/json":
            return self.send_error(403)
        with open("post.part", "w") as file:
            json.dump(posted, file)
        os.rename("post.part", f"files/{time.time_ns()}.json")
        self.send_response(204)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
