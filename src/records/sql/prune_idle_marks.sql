-- Deletes the marks that have not run since $1, with their keys.
WITH idle AS (
    DELETE FROM delta_marks WHERE last_run < $1 RETURNING id, uid, feed
), keys AS (
    DELETE FROM delta_keys WHERE mark_id = ANY (ARRAY (SELECT id FROM idle))
)
SELECT uid, feed FROM idle
