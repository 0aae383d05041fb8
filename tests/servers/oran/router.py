"""The Message Router, with one consumer group: it forgets messages as it answers, and limits empty polls."""

import threading
import time
from collections import defaultdict

# By topic.
state = defaultdict(lambda: {"polls": 0, "open": 0, "most_open": 0, "throttled": 0, "query": None, "sign_in": None})
replies, empty_polls, changed = {}, defaultdict(list), threading.Condition()


def publish(call, topic):
    """Makes the topic. The body is one reply, or with ?cut=true the beginning of one."""
    with changed:
        waiting = replies.setdefault(topic, [])
        if call.body:
            waiting.append((call.body.encode(), "cut" in call.query))
        changed.notify_all()
    return 200, b""


def poll(call, topic):
    with changed:
        seen = state[topic]
        seen.update(polls=seen["polls"] + 1, query=call.query, sign_in=call.headers["Authorization"])
        if topic not in replies:
            return 404, {"message": "No such topic exists"}
        if sum(time.monotonic() - each < 60 for each in empty_polls[topic]) > 10:
            seen["throttled"] += 1
            return 429, {"message": "This client is making too many requests"}
        seen.update(open=seen["open"] + 1, most_open=max(seen["most_open"], seen["open"] + 1))
        changed.wait_for(lambda: replies[topic], int(call.query.get("timeout", 0)) / 1000)
        seen["open"] -= 1
        if not replies[topic]:
            empty_polls[topic].append(time.monotonic())
            return 200, []
        body, call.missing_bytes = replies[topic].pop(0)
        return 200, body


ROUTES = {"POST /events/([^/]+)": publish, "GET /events/([^/]+)/[^/]+/[^/]+": poll}
