-- Returns the time, and the transactions that may have written to the task table without having committed.
SELECT now() AS listed_at, ARRAY (
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = 'tasks'::regclass AND mode = 'RowExclusiveLock'
      -- A database that was made from the same template has the same oid for its table.
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
) AS transactions
