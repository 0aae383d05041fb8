-- $1: the lease in seconds.
SELECT pg_terminate_backend(pid)
FROM (
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'eaglegate'
      AND state = 'active' AND wait_event_type = 'Client' AND query_start < now() - make_interval(secs => $1)
    OFFSET 0
) silent
WHERE pid IN (
    SELECT pid FROM pg_locks
    WHERE locktype = 'advisory' AND objid = 'tasks'::regclass OR relation = 'tasks'::regclass AND mode <> 'AccessShareLock'
)
