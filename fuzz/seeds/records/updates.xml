<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" xmlns:x="urn:x" xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><referenceTransaction><header><action>UPDATE</action><processingOptions>REINSERT</processingOptions></header>
<genericSMF a="1"><primaryAssetId>A^#</primaryAssetId><groups><group>1</group></groups><n x:b="&quot;"><x:c i:type="x:t">=1</x:c><d xmlns="urn:d"><e/></d></n><t>a <b>b</b> <![CDATA[<]]></t></genericSMF>
<genericSMF x:a="2"><primaryAssetId>A^#</primaryAssetId><groups><group>2</group><group>1</group></groups><n><x:c/> <f>&#13;</f></n><action>x</action></genericSMF>
</referenceTransaction></EagleML>
