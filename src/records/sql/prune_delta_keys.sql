-- Deletes some keys whose deletion a delta has sent, and whose mark has been confirmed since.
DELETE FROM delta_keys
WHERE ctid = ANY (ARRAY (
    SELECT passed.ctid
    FROM delta_marks, LATERAL (
        SELECT ctid FROM delta_keys WHERE mark_id = id AND NOT is_held AND as_of <= confirmed
        LIMIT 5000
        FOR UPDATE SKIP LOCKED
    ) passed
    LIMIT 5000
))
