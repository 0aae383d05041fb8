<!-- A single row that changes the position of records.xml, with a quantity that lacks four digits. -->
<EagleML xmlns="http://www.eagleinvsys.com/2011/EagleML-2-0" eaglemlVersion="2-0">
  <taskIdentifier><correlationId>WRONG_POSITION</correlationId></taskIdentifier>
  <warehouseTransaction>
    <warehousePosition>
      <sourceName>CUSTODIAN</sourceName>
      <effectiveDate>2026-03-02</effectiveDate>
      <entityId>F001</entityId>
      <cusip>000123AB4</cusip>
      <sharesParQuantity>25.00</sharesParQuantity>
    </warehousePosition>
  </warehouseTransaction>
</EagleML>
