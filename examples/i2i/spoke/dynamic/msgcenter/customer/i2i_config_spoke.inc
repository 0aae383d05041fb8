<COL TAG="W_I2I_IS_SPOKE" EXPRESSION="'YES'"/>
<COL TAG="w_i2i_web_service_url" EXPRESSION="'http://127.0.0.1:20421/EagleMLWebService20'"/>
<CODE>
  CreateVariable('w_i2i_web_service_user', 'spoke1');
  :w_i2i_web_service_pass: := 'change-me';
</CODE>
