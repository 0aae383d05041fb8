-- Returns the number of the latest reload, whether it is still open, and the number of the latest one that was accepted.
-- A reload is open while the node that leads it holds the lock.
SELECT proposed, proposed > accepted AND NOT pg_try_advisory_xact_lock_shared('reloads'::regclass::oid::bigint), accepted
FROM reloads
