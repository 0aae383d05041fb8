<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:type="RunTaskRequest" eaglemlType="RunTaskRequest" eaglemlVersion="2-0">
  <taskParameters>
    <taskParameter><name>ActionType</name><value>EXTRACT</value></taskParameter>
    <taskParameter><name>FeedType</name><value>POSITIONEXTRACT</value></taskParameter>
    <taskParameter><name>OutputFormat</name><value>CSV</value></taskParameter>
    <taskParameter><name>effectivedate</name><value>{businessDate}</value></taskParameter>
    <taskParameter><name>entityselectiontype</name><value>EntityID</value></taskParameter>
    <taskParameter><name>entityselectionvalue</name><value>F001</value></taskParameter>
  </taskParameters>
</EagleML>
