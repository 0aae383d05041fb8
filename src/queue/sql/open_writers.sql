-- A database that was made from the same template has the same oid for its table.
SELECT virtualtransaction FROM pg_locks
WHERE relation = 'tasks'::regclass AND mode = 'RowExclusiveLock'
  AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
