<?xml version="1.0" encoding="UTF-8"?>
<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="RunTaskRequest">
  <taskIdentifier><correlationId>PUSH_{GUID}</correlationId></taskIdentifier>
  <taskParameters>
    <taskParameter><name>ActionType</name><value>EXECUTE</value></taskParameter>
    <taskParameter><name>WorkflowName</name><value>eagle_wrf_i2i</value></taskParameter>
    <taskParameter><name>SpokeSID</name><value>SPOKE1</value></taskParameter>
  </taskParameters>
</EagleML>
