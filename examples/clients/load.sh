#!/usr/bin/env bash
# Loads a zip, a gzip or an XML file over SOAP, and prints its TSR. Usage: load.sh FILE
# EAGLEGATE_USER and EAGLEGATE_PASSWORD sign in, and EAGLEGATE_URL names the gateway.
set -euo pipefail
file=${1:?give the file to load}
url=${EAGLEGATE_URL:-http://127.0.0.1:20421}
id=CURL_$(date +%s)_$RANDOM$RANDOM
name=$(basename "$file" | sed 's/&/\&amp;/g; s/</\&lt;/g')

# --retry sends the same request again after a 503, which is safe: a correlationId is accepted once.
call() {
    curl -sS --fail-with-body --retry 5 --retry-connrefused -u "$EAGLEGATE_USER:$EAGLEGATE_PASSWORD" "$@"
}

request() {
    cat <<XML
<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/"><Body>
  <runTaskRequest xmlns="http://www.eagleinvsys.com/2011/wsdl/EagleML-2-0">
    <EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="RunTaskRequest">
      <taskIdentifier><correlationId>$id</correlationId></taskIdentifier>
      <taskParameters>
        <taskParameter><name>ActionType</name><value>EXECUTE</value></taskParameter>
        <taskParameter><name>WorkflowName</name><value>eagle_wrf_generic_load</value></taskParameter>
        <taskParameter><name>WorkflowData</name><value>$name</value></taskParameter>
        <taskParameter><name>Data</name><value>$data</value></taskParameter>
      </taskParameters>
    </EagleML>
  </runTaskRequest>
</Body></Envelope>
XML
}

fail() {
    echo "$reply" >&2
    exit 1
}

data=$(base64 <"$file")
reply=$(request | call -H 'Content-Type: text/xml' -H 'SOAPAction: RunTaskRequest' --data-binary @- \
    "$url/EagleMLWebService20") || fail
# The id is new, so reason 1, a duplicate, means that an earlier try was accepted.
[[ $reply == *'isNegative>false<'* || $reply == *'reasonCode>1<'* ]] || fail

reply='<status>IN_PROGRESS<'
while [[ $reply == *'<status>IN_PROGRESS<'* ]]; do
    reply=$(call "$url/eagle/v2/tasks/$id?wait=30") || fail
done
[[ $reply == *'<status>SUCCESS<'* ]] || fail
echo "$reply"
