-- Returns the tasks outside the lane that want a turn, and the clients' tasks that sleep or whose job begins with $1. A
-- task wants a turn if it waits without a due time, and for no other task.
SELECT id, job, payload IS NOT NULL OR payload_file IS NOT NULL AS has_payload,
       is_waiting AND isfinite(due_at) AS is_sleeping, is_waiting AND NOT isfinite(due_at) AS wants_turn
FROM (
    SELECT id, from_client, due_at, state = 'waiting' AS is_waiting FROM tasks
    WHERE finished_at IS NULL AND turn IS NULL AND admitted_turn IS NULL AND awaited = 0 AND (from_client OR due_at = 'infinity')
      AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams)
    -- OFFSET 0 keeps the planner from reading the whole primary key for the order below.
    OFFSET 0
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
) open, LATERAL (SELECT * FROM task_inputs WHERE task_id = open.id LIMIT 1) input
WHERE is_waiting OR starts_with(job, $1)
ORDER BY id
