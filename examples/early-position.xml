<!-- A position in a security that is not loaded yet, so it fails. late-security.xml has that security. -->
<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0">
  <taskIdentifier><correlationId>EARLY_POSITION</correlationId></taskIdentifier>
  <warehouseTransaction>
    <warehousePosition>
      <sourceName>CUSTODIAN</sourceName>
      <effectiveDate>2026-03-03</effectiveDate>
      <entityId>F001</entityId>
      <primaryAssetId>000456CD7</primaryAssetId>
      <primaryAssetType>CUSIP</primaryAssetType>
      <sharesParQuantity>1200</sharesParQuantity>
    </warehousePosition>
  </warehouseTransaction>
</EagleML>
