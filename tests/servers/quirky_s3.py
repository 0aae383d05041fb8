"""moto over TLS, with the habits of real stores. Arguments: port, certificate, key.

The access key's id lists the habits: "write-only", "unconditional", and "forgetful", which loses its first answer.
"""

import sys

from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wrappers import Request, Response

moto, forgotten = DomainDispatcherApplication(create_backend_app), set()


@Request.application
def store(request):
    key = request.headers.get("Authorization", "")
    if "write-only" in key and request.method in ("GET", "HEAD"):
        return Response(status=403)
    if "unconditional" in key and "If-None-Match" in request.headers:
        request.get_data()
        return Response(status=501)
    response = Response.from_app(moto, request.environ, buffered=True)
    if "forgetful" in key and request.method == "PUT" and request.path not in forgotten:
        forgotten.add(request.path)
        return Response(status=504)
    return response


run_simple("127.0.0.1", int(sys.argv[1]), store, threaded=True, ssl_context=tuple(sys.argv[2:]))
