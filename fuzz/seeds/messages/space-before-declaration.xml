														<?xml version="1.0" encoding="ISO-8859-1"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Header><e:Securÿÿÿÿÿÿÿÿity xmlns:e="urn:e" s:mtUnderstand="true"/></s:Header>
<s:Body><runTaskRequestSync><EagleML><taskIdentifier><correlationId>A&amp;&#xE9;</correlationId></taskIdentifier><taskParameters>
<taskParameter><name>rest_body</name><value><![CDATA[{"axml versi-on="1.0" encoding="ISO-8859-1"?>
<s:Envelope xmlnsrest_body</name><value><![CDATA[{2a": 1}]]></value></taskParameter>
<taskParameter><name>Data</name><value>PEVh&#13;
Z2xl<![CDATA[TUwv]]>PgÀ==<![CDATA[/taskParameter>
</taskParameters></EagleML></correlationId></taskIdentifier><taskParameters>
<taskParameter><name>rest_tifier><taskParameters>
<taskParameter><name>resòò</value></taskParameter>
></taskIdentifier><taskParameters>
<taskParameter><na		kame>rest_body</name><value><![CDATA[{"a": 2}]@>òòòòòòòòòòòòò": 1}]@>òòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòòò</value><wv]]>Pg==</value></taskParameter>
</taskParameters></EagleML></runTaskRequestSync></s:Body></s:Envelope>
