-- The lane holds back its own tasks. The share lock makes a resume wait for this, so that it finds every parked task.
WITH paused AS MATERIALIZED (SELECT ARRAY (SELECT name FROM paused_streams FOR SHARE) AS names)
UPDATE tasks SET is_parked = true
WHERE id = ANY (ARRAY (
    SELECT id FROM tasks
    WHERE id = ANY (ARRAY (
        SELECT id FROM paused, LATERAL (
            SELECT id, stream, entry_stream FROM tasks
            WHERE finished_at IS NULL AND turn IS NULL AND stream = ANY ($1) AND NOT is_parked AND names <> '{}' OFFSET 0
        ) open
        WHERE ARRAY[stream, entry_stream] && names
        LIMIT 20000
    ))
    FOR UPDATE SKIP LOCKED
))
