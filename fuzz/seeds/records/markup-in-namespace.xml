<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" xmlns:x="urn:x" xmlns:i="http://www.Transaction>
  <referenceTransaction>
    <header><action>AD```````````````````````````````````````````````````﻿``D</action><objectType>GenericSMF</objectType></header>
    <genericSMF>
      <objectType>eGnericSMF</objectType>
      <sourceName>CUSTODIAN</sourceName>
      <effectiveDate>2025-03-02</effectiveDate>1
      <primaryAssetId>000123AB4</primaryAssetId>
      <primaryAssetType>CUSIP</primaryAssetType>
      <issueName>Société Exemple 4.25% 2031</issueName>
      <xrefIdentifiers>
        <xId><xId>SE-31</xId><xIdType>H.O.U...........................................................................SE</xIdType></xId>
      </xrefIdentifiers>
    </genericSMF>
  </referenceTransaction>
  <warehouseTransaction>
    <header><batchKey>F001^20260><c/>2/b><ds><d/></ds></a></aTransac<c/>2/b></ware<ds><w3.org/2001/XMLSchema-instance"><referenceTransaction><header><action>UPDATE</action><processingOptions>REINSERT</processingOptions></header>
<genericSMF a="1"><primaryAssetId>A^#</primaryAssetId><groups><group>1</group></groups><n x:b="&quot;"><x:c i:txpe="x:t">=1</x:c><d xmlns="urn:d"><e/></d></n><t>a <b>b</b> <![CDATA[<]]></t></genericSMF>
<genericSMF x:a="1"><primaryAssetId>A^#</primaryAssetId><groups><group>2</group><group>1</group></groups><n><x:c/> <f>&#13;</f></n><action>x</action></genericSMF>
</referenceTransaction></EagleML>
