-- $1 and $2: streams and their free slots. $3: the lease in seconds.
WITH claimed AS (
    UPDATE tasks
    SET state = 'running', attempt = attempt + 1, due_at = now() + make_interval(secs => $3),
        failures = failures + (state = 'running')::integer
    WHERE id = ANY (ARRAY (
        SELECT due.id
        FROM unnest($1::text[], $2::bigint[]) AS free(stream, slots),
        LATERAL (
            SELECT id FROM tasks
            WHERE finished_at IS NULL AND turn IS NULL AND stream = free.stream AND due_at <= now()
            ORDER BY due_at, id
            LIMIT free.slots
            FOR UPDATE SKIP LOCKED
        ) due
    ))
    RETURNING *
)
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, progress, report, job, payload, payload_file
FROM claimed, LATERAL (SELECT * FROM task_inputs WHERE task_id = claimed.id LIMIT 1) input
ORDER BY id
