<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0" eaglemlType="RunTaskRequest">
  <taskIdentifier><correlationId>ACME_{GUID}</correlationId></taskIdentifier>
  <taskParameters>
    <taskParameter><name>ActionType</name><value>EXTRACT</value></taskParameter>
    <taskParameter><name>FeedType</name><value>POSITIONEXTRACT</value></taskParameter>
    <taskParameter><name>OutputFormat</name><value>CSV</value></taskParameter>
    <taskParameter><name>DistributionProfileName</name><value>acme</value></taskParameter>
  </taskParameters>
</EagleML>
