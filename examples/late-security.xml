<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0">
  <referenceTransaction>
    <genericSMF>
      <primaryAssetId>000456CD7</primaryAssetId>
      <primaryAssetType>CUSIP</primaryAssetType>
      <issueName>Example Industries Common Stock</issueName>
    </genericSMF>
  </referenceTransaction>
</EagleML>
