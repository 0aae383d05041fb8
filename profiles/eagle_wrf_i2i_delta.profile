<!-- What changed since this spoke's last confirmed run. -->
<COL TAG="DeltaBased" EXPRESSION="'Y'"/>
