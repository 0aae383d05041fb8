-- Claims due tasks for the runner $6, with a lease of $4 seconds.
--
-- $1, $2 and $3 list the free slots: the stream, whether they are its slots for large tasks, and their number. No task
-- is due before $5. If $7 is set, expired leases are taken over too, except for the runner's own tasks $8.
WITH due AS (
    SELECT due.*
    FROM unnest($1::text[], $2::boolean[], $3::bigint[]) AS free(stream, is_large, slots),
    LATERAL (
        SELECT id, state = 'running' AS was_abandoned FROM tasks
        WHERE finished_at IS NULL AND turn IS NULL AND stream = free.stream AND NOT is_parked AND is_large = free.is_large
          AND due_at BETWEEN $5 AND now() AND (state <> 'running' OR $7 AND id <> ALL ($8))
          AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams)
        ORDER BY due_at, id
        LIMIT free.slots
        FOR UPDATE SKIP LOCKED
    ) due
), noted AS (
    INSERT INTO task_events (task_id, is_fault, text)
    SELECT id, true, 'Its worker died or lost its lease' FROM due WHERE was_abandoned
), claimed AS (
    UPDATE tasks
    SET state = 'running', attempt = attempt + 1, due_at = now() + make_interval(secs => $4), claimed_by = $6,
        failures = failures + (state = 'running')::integer, started_at = coalesce(started_at, now()), activity = NULL
    WHERE id = ANY (ARRAY (SELECT id FROM due))
    RETURNING *
)
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, admitted_turn AS turn, first_turn, is_large, progress, report, job, payload, payload_file
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
FROM claimed, LATERAL (SELECT * FROM task_inputs WHERE task_id = claimed.id LIMIT 1) input
ORDER BY id
