"""ICS: it replays jobs before it answers a registration, forgets producers at a restart, and never repeats a call."""

import json
import ssl
from datetime import datetime, timezone
from urllib.parse import quote
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from jsonschema import Draft4Validator

state = {"types": {}, "producers": {}, "jobs": {}, "registrations": 0, "listings": 0}
client = build_opener(ProxyHandler({}))
NOT_FOUND = 404, {"status": 404, "detail": "not found"}


def trust(certificate):
    global client
    client = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=certificate)))


def call_back(producer, job, method):
    if job["info_type_identity"] not in producer["supported_info_types"]:
        return
    url, body = producer["info_job_callback_url"], json.dumps(job).encode()
    if method == "DELETE":
        url, body = f"{url}/{quote(job['info_job_identity'], safe='')}", None
    try:
        client.open(Request(url, body, {"Content-Type": "application/json"}, method=method)).close()
    except OSError as error:
        print(f"{method} {url}: {error}")


def tell_producers(call, job, method):
    """With ?lost=true the call does not arrive."""
    if "lost" not in call.query:
        for producer in list(state["producers"].values()):
            call_back(producer, job, method)


def put_type(call, name):
    info_type, is_new = json.loads(call.body), name not in state["types"]
    Draft4Validator.check_schema(info_type["info_job_data_schema"])
    state["types"][name] = info_type
    return 201 if is_new else 200, b""


def delete_type(_call, name):
    del state["types"][name]
    state["jobs"] = {key: job for key, job in state["jobs"].items() if job["info_type_identity"] != name}
    return 204, b""


def put_producer(call, name):
    producer, is_new = json.loads(call.body), name not in state["producers"]
    if not set(producer["supported_info_types"]) <= set(state["types"]):
        return NOT_FOUND
    client.open(producer["info_producer_supervision_callback_url"]).close()
    # ICS keeps the types in an order of its own.
    producer["supported_info_types"].reverse()
    state["producers"][name] = producer
    for job in list(state["jobs"].values()):
        call_back(producer, job, "POST")
    state["registrations"] += 1
    return 201 if is_new else 200, b""


def get_producer(_call, name):
    return (200, state["producers"][name]) if name in state["producers"] else NOT_FOUND


def list_jobs(_call, name):
    if name not in state["producers"]:
        return NOT_FOUND
    state["listings"] += 1
    types = state["producers"][name]["supported_info_types"]
    return 200, [job for job in list(state["jobs"].values()) if job["info_type_identity"] in types]


def put_job(call, name):
    given = json.loads(call.body)
    if given["info_type_id"] not in state["types"]:
        return NOT_FOUND
    schema = state["types"][given["info_type_id"]]["info_job_data_schema"]
    for error in Draft4Validator(schema).iter_errors(given["job_definition"]):
        return 400, {"status": 400, "detail": error.message}
    state["jobs"][name] = job = {
        "info_job_identity": name,
        "info_type_identity": given["info_type_id"],
        "info_job_data": given["job_definition"],
        "target_uri": given["job_result_uri"],
        "owner": given["job_owner"],
        "last_updated": datetime.now(timezone.utc).isoformat(),
    }
    tell_producers(call, job, "POST")
    return 201, b""


def delete_job(call, name):
    tell_producers(call, state["jobs"].pop(name), "DELETE")
    return 204, b""


def restart(_call):
    state["producers"].clear()
    return 200, b""


ROUTES = {
    "PUT /data-producer/v1/info-types/([^/]+)": put_type,
    "DELETE /data-producer/v1/info-types/([^/]+)": delete_type,
    "PUT /data-producer/v1/info-producers/([^/]+)": put_producer,
    "GET /data-producer/v1/info-producers/([^/]+)": get_producer,
    "GET /data-producer/v1/info-producers/([^/]+)/info-jobs": list_jobs,
    "PUT /data-consumer/v1/info-jobs/([^/]+)": put_job,
    "DELETE /data-consumer/v1/info-jobs/([^/]+)": delete_job,
    "POST /control/restart": restart,
}
