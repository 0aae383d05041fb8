-- Parks the paused tasks of the streams $1, which moves them out of the runner's part of the index. The lane holds back
-- its own tasks. The share lock makes a resume wait for this statement, so that it finds every parked task.
WITH paused AS (SELECT ARRAY (SELECT name FROM paused_streams FOR SHARE) AS names)
UPDATE tasks SET is_parked = true
WHERE id = ANY (ARRAY (
    SELECT id FROM tasks
    WHERE id = ANY (ARRAY (
        SELECT id FROM paused, LATERAL (
            -- OFFSET 0 has `names` tested once before the scan, so that no task is read while nothing is paused.
            SELECT id, stream, entry_stream FROM tasks
            WHERE finished_at IS NULL AND turn IS NULL AND stream = ANY ($1) AND NOT is_parked AND names <> '{}' OFFSET 0
        ) open
        WHERE ARRAY[stream, entry_stream] && names
        LIMIT 20000
    ))
    FOR UPDATE SKIP LOCKED
))
