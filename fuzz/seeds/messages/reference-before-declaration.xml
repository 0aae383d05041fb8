&#x20;<?xml version="1.0" encoding="ISO-8859-1"?>
<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Header> xmlns=''<e:Security xmlns:e="urn:e" s:mustUnderstand="1"><e:UsernameToken><e:Username>u</e:Username><e:Password Type="#PasswordText">p</e:Password></e:UsernameToken></e:Security><e:h xmlns:e="urn:e" s:role="x" s:mustUnderstand="true"/></s:Header>
<s:Body><runTaskRequestSync><EagleML><taskIdentifier><correlationId>A&amp;&#xE9;</correlationId></taskIdentifier><taskParameters>
<taskParameter><name>rest_body</name><value><![CDATA[{"a": 2}]]></value></taskParameter>
<taskParameter><name>Data</name><value>PEVÑÑÑ<![CDATA[ÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑ:Password Type="#PassordText">p</e:Passwor]></e:UsernameToken></e:Security><e:h xmlns:e="urn:e" s:role="x" s:mustUnderstand="true"/></s:Header>
<s:Body><runTaskRÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑÑh&#13;
Z2xl<![CDATA[TUwv]]>Pg==</value></taskParameter>
</taskParameters></EagleML></runTaskRequestSync></s:Body></s:Envelope>
