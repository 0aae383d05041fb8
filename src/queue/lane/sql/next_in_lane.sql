-- Returns the first $1 of these tasks: those from the turn $2 on that are not held back, and the held ones with the
-- footprints $3. If $3 is NULL, returns nothing while any task is held back or admitted.
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, turn, first_turn, is_large, progress, report, job, payload, payload_file, footprint,
       state = 'running' AS was_interrupted,
       -- `due_at` counts only in a backoff or a takeover delay, so that no other task depends on the clock.
       (failures = 0 AND state <> 'running' OR due_at <= clock_timestamp())
       AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams) AS is_ready
FROM (
    (SELECT * FROM tasks WHERE finished_at IS NULL AND turn >= $2 AND NOT is_parked ORDER BY is_parked, turn LIMIT $1)
    UNION ALL
    SELECT held.* FROM unnest($3::text[]) AS free, LATERAL (
        SELECT * FROM (
            SELECT * FROM tasks WHERE finished_at IS NULL AND footprint = free COLLATE "C" ORDER BY footprint, turn LIMIT $1
        ) of_footprint
        WHERE turn IS NOT NULL
    ) held
    ORDER BY turn
    LIMIT $1
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
) next, LATERAL (SELECT * FROM task_inputs WHERE task_id = next.id LIMIT 1) input
WHERE $3 IS NOT NULL OR (SELECT min(footprint) FROM tasks WHERE finished_at IS NULL AND footprint IS NOT NULL) IS NULL
ORDER BY turn
