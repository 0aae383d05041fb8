<!-- Forwards, each with the hub's securityAlias as a cross-reference. -->
<COL TAG="FeedType" EXPRESSION="'SMFEXTRACT'"/>
<COL TAG="i2iSecurities" EXPRESSION="'FORWARDS'"/>
<COL TAG="i2iSendAlias" EXPRESSION="'YES'"/>
