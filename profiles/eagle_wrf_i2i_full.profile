<!-- Everything that the filters select. -->
<COL TAG="DeltaBased" EXPRESSION="'N'"/>
