<!-- All securities but forwards, each with the hub's securityAlias as a cross-reference. -->
<COL TAG="FeedType" EXPRESSION="'SMFEXTRACT'"/>
<COL TAG="i2iSecurities" EXPRESSION="'NON_FORWARDS'"/>
<COL TAG="i2iSendAlias" EXPRESSION="'YES'"/>
