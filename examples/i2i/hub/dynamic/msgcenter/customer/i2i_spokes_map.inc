<SPOKE SID="SPOKE1">
  <CODE>
    // Who may pull as this spoke, and what it gets.
    :w_i2i_spoke_user: := 'spoke1';
    :w_i2i_spoke_entity_list: := 'F001';

    // Where a push goes.
    :w_i2i_web_service_url: := 'http://127.0.0.1:20431/EagleMLWebService20';
    :w_i2i_web_service_user: := 'hub';
    :w_i2i_web_service_pass: := 'change-me';
  </CODE>
</SPOKE>
