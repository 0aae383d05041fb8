"""Consumers that take, refuse or hold up what they are sent. They reject any body with the word poison."""

import ssl
import threading
from collections import defaultdict

# By consumer: what it has taken, and how often it was called.
received, calls = defaultdict(list), defaultdict(int)
moods, changed = defaultdict(lambda: "200"), threading.Condition()


def consume(call, name):
    with changed:
        calls[name] += 1
        # The caller may have given up on a call that hung, so that one is never taken.
        if moods[name] == "hang":
            changed.wait_for(lambda: moods[name] != "hang")
            return 503, b""
        status = 400 if "poison" in call.body else int(moods[name])
        if status == 200:
            # Only a proxy is sent the whole URL.
            is_proxied = call.path.startswith("http")
            headers = {"type": call.headers["Content-Type"], "sign_in": call.headers["Authorization"]}
            certificate = call.connection.getpeercert() if isinstance(call.connection, ssl.SSLSocket) else None
            received[name].append({"body": call.body, "proxied": is_proxied, "certificate": certificate, **headers})
        return status, b"thanks"


def set_mood(_call, name, mood):
    with changed:
        moods[name] = mood
        changed.notify_all()
    return 200, b""


ROUTES = {"POST /consumers/([^/]+)": consume, r"POST /control/consumers/([^/]+)/(hang|\d+)": set_mood}
