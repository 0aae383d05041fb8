"""Runs all three operations through a client that zeep generates from the WSDL. Arguments: URL, user, password."""

import base64
import sys

import requests
import zeep
from zeep.wsse.username import UsernameToken

url, user, password = sys.argv[1:]
with open("examples/records.xml", "rb") as file:
    DATA = base64.b64encode(file.read()).decode()


def load(correlation_id):
    parameters = {"WorkflowName": "eagle_wrf_generic_load", "WorkflowData": "records.xml", "Data": DATA}
    return {
        "taskIdentifier": {"correlationId": correlation_id},
        "taskParameters": {"taskParameter": [{"name": name, "value": value} for name, value in parameters.items()]},
    }


def run(port, basic, token):
    session = requests.Session()
    session.trust_env, session.auth = False, basic
    client = zeep.Client(f"{url}/EagleMLWebService20?wsdl", transport=zeep.Transport(session=session), wsse=token)
    service = client.bind("EagleMLWebService20", port)

    acknowledgement = service.RunTaskRequest(load(port))
    print(acknowledgement.taskIdentifier.correlationId, acknowledgement.isNegative)
    status = service.RunTaskRequestSync(load("SYNC_{GUID}")).statusItem
    print(status.status, status.taskUnit.loadDetails.details.file[0].summary.totalRecords)
    print(service.TaskStatusRequest({"taskIdentifier": {"correlationId": port}}).statusItem.status)
    print(service.RunTaskRequest(load(port)).reason[0].reasonCode)


run("EagleMLSoap11Port", (user, password), None)
run("EagleMLSoap12Port", None, UsernameToken(user, password))
