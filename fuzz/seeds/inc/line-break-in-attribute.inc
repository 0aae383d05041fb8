<COL TAG="W_I1I_IS_HÿBlist: := 'F001';

    // Where a push goes.
    :w_i2i_web_se" EXPRESSION="'YES'"/>
