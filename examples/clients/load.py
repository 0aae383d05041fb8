#!/usr/bin/env python3
"""Loads a zip, a gzip or an XML file over SOAP, and reports on its TSR. Usage: load.py FILE

EAGLEGATE_USER and EAGLEGATE_PASSWORD sign in, and EAGLEGATE_URL names the gateway.
"""

import os
import sys
import time
import uuid
from base64 import b64encode
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from xml.etree.ElementTree import Element, fromstring
from xml.sax.saxutils import escape

URL = os.environ.get("EAGLEGATE_URL", "http://127.0.0.1:20421") + "/EagleMLWebService20?wait=30"
SIGN_IN = b64encode(f"{os.environ['EAGLEGATE_USER']}:{os.environ['EAGLEGATE_PASSWORD']}".encode()).decode()
DUPLICATE = "1"


def call(operation: str, correlation_id: str, parameters: dict[str, str]) -> Element:
    wrapper = operation[0].lower() + operation[1:]
    items = "".join(
        f"<taskParameter><name>{name}</name><value>{escape(value)}</value></taskParameter>"
        for name, value in parameters.items()
    )
    envelope = f"""<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
      <{wrapper} xmlns="http://www.eagleinvsys.com/2011/wsdl/EagleML-2-0">
        <EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="{operation}">
          <taskIdentifier><correlationId>{correlation_id}</correlationId></taskIdentifier>
          {f"<taskParameters>{items}</taskParameters>" if items else ""}
        </EagleML>
      </{wrapper}>
    </Body></Envelope>"""
    headers = {"Authorization": f"Basic {SIGN_IN}", "Content-Type": "text/xml", "SOAPAction": operation}
    return post(Request(URL, envelope.encode(), headers))


def post(request: Request) -> Element:
    """Sends the same request again after a 503 or no answer, which is safe: a correlationId is accepted once."""
    for delay in [0, 1, 2, 4, 8, 16]:
        time.sleep(delay)
        try:
            with urlopen(request, timeout=120) as response:
                return fromstring(response.read())
        except HTTPError as error:
            if error.code != 503:
                sys.exit(f"{error}: {error.read().decode()}")
        except OSError as error:
            print(error, file=sys.stderr)
    sys.exit("The gateway is not available.")


def texts(reply: Element, name: str) -> list[str]:
    return [element.text or "" for element in reply.iterfind(f".//{{*}}{name}")]


def load(file: Path) -> bool:
    correlation_id = f"PYTHON_{uuid.uuid4()}"
    parameters = {
        "ActionType": "EXECUTE",
        "WorkflowName": "eagle_wrf_generic_load",
        "WorkflowData": file.name,
        "Data": b64encode(file.read_bytes()).decode(),
    }
    ack = call("RunTaskRequest", correlation_id, parameters)
    # The id is new, so a duplicate means that an earlier try was accepted.
    if texts(ack, "isNegative") == ["true"] and texts(ack, "reasonCode") != [DUPLICATE]:
        sys.exit("\n".join(texts(ack, "description")))

    status = "IN_PROGRESS"
    while status == "IN_PROGRESS":
        tsr = call("TaskStatusRequest", correlation_id, {})
        status = texts(tsr, "status")[0]
    failed, total = (sum(map(int, texts(tsr, name))) for name in ["failedRecords", "totalRecords"])
    print(f"{correlation_id}: {status}, {failed} of {total} records failed", *texts(tsr, "description"), sep="\n")
    return status == "SUCCESS"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(0 if load(Path(sys.argv[1])) else 1)
