<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:type="RunTaskRequest" eaglemlType="RunTaskRequest" eaglemlVersion="2-0">
  <header>
    <sendTo>http://www.eagleinvsys.com/eagle_ml-2-0_default_cm_control_message</sendTo>
  </header>
  <taskIdentifier>
    <correlationId>FIRST_LOAD</correlationId>
  </taskIdentifier>
  <taskParameters>
    <taskParameter><name>ActionType</name><value>EXECUTE</value></taskParameter>
    <taskParameter><name>WorkflowName</name><value>eagle_wrf_generic_load</value></taskParameter>
    <taskParameter><name>WorkflowData</name><value>records.zip</value></taskParameter>
  </taskParameters>
</EagleML>
