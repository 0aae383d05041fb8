<taskStatusResponse><EagleML><statusItem><taskIdentifier><correlationId>A</correlationId></taskIdentifier><status>SUCCESS</status><taskUnit>
<loadDetails><URI>u</URI><details><file><fileName>f</fileName><type>T</type><summary><eagleStatId>1</eagleStatId><failedRecords>1</failedRecords><totalRecords>2</totalRecords></summary>
<record><eagleDetailId>1</eagleDetailId><identifier><identifierName>n</identifierName><identifierValue>v</identifierValue></identifier><reason><reasonCode>-21</reasonCode></reason></record></file></details></loadDetails>
<extractDetails><extractFileName>a.zip</extractFileName><totalRecords>2</totalRecords><i2iMarks>m</i2iMarks><data>QUJD</data></extractDetails>
</taskUnit></statusItem></EagleML></taskStatusResponse>
