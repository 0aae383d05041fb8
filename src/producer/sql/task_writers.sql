-- The transactions that may have ended a task without having committed it. Each takes this lock before it reads the clock.
SELECT now(), ARRAY(
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'tasks'::regclass AND mode = 'RowExclusiveLock'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))
