-- After a large load this takes longer than the lane's usual limit, but it does not depend on our being awake.
SET LOCAL statement_timeout = 0;
SELECT gin_clean_pending_list('securities_by_identifier');
SELECT set_config('statement_timeout', current_setting('idle_in_transaction_session_timeout'), true);
