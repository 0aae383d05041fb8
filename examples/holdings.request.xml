<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:type="RunTaskRequest" eaglemlType="RunTaskRequest" eaglemlVersion="2-0">
  <taskIdentifier><correlationId>HOLDINGS_0302</correlationId></taskIdentifier>
  <taskParameters>
    <taskParameter><name>WorkflowName</name><value>holdings</value></taskParameter>
    <taskParameter><name>BusinessDate</name><value>2026-03-02</value></taskParameter>
  </taskParameters>
</EagleML>
