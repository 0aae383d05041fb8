-- Returns an admitted task whose footprint is unknown, or else the first such task that is held back.
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, turn, first_turn, is_large, progress, report, job, payload, payload_file
FROM (
    (SELECT * FROM tasks WHERE finished_at IS NULL AND footprint = '?' ORDER BY footprint, turn LIMIT 1)
    UNION ALL
    (SELECT * FROM tasks WHERE finished_at IS NULL AND footprint = '?' ORDER BY footprint DESC, turn DESC LIMIT 1)
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
) unknown, LATERAL (SELECT * FROM task_inputs WHERE task_id = unknown.id LIMIT 1) input
ORDER BY turn NULLS FIRST
LIMIT 1
