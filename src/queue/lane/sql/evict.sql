-- Ends the sessions that have waited for their client for $1 seconds in a statement, and lock the lane or a task.
-- The caller defines `lane`, which holds the key of the lane's lock. The other lock of the lane has the same `objid`.
SELECT pg_terminate_backend(pid)
FROM (
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'eaglegate'
      AND state = 'active' AND wait_event_type = 'Client' AND query_start < now() - make_interval(secs => $1)
) silent
WHERE pid IN (
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND objid::bigint = (SELECT key FROM lane)
       OR relation = 'tasks'::regclass AND mode <> 'AccessShareLock'
)
