<?xml version="1.0"?>
<!-- A comment -->
<COL TAG="W_I2I_IS_HUB" EXPRESSION="'YES'"/>
<INCLUDE FILE="more.inc" RELATIVEPATHTYPE="RULESROOT" REQUIRED="no"/>
<IF><CODE>:other: := 1;</CODE></IF>
<SPOKE SID="A" LINKID="L"><CODE><![CDATA[
  /* c */ :w_i2i_ftp_url: := 'ftp://a.example:21/in'; // c
  :w_i2i_ftp_user: := "u"; CreateVariable('w_i2i_ftp_pass', 'it''s');
  :w_i2i_deadline: := '1h'; :w_i2i_mixed_delivery: := 'Y'; :w_i2i_to_folder: := 'a\b'; :w_i2i_ca_file: := NULL;
  if (:a: = 1) then { :b: := 2; } endif;
]]>:w_i2i_spoke_entity_list: := 'S&amp;P, B';</CODE></SPOKE>
