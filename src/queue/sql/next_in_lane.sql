SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, stream, attempt, failures, accepted_at,
       now() AS now, turn, first_turn, is_large, progress, report, job, payload, payload_file, state = 'running' AS was_cut_off,
       -- Only a backoff or another node's hold can be in the way, so no other load depends on the clock.
       failures = 0 AND state <> 'running' OR due_at <= clock_timestamp() AS is_due
FROM (
    SELECT * FROM tasks
    WHERE finished_at IS NULL AND turn >= $2 AND NOT is_parked
      AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams)
    ORDER BY is_parked, turn
    LIMIT $1
) next, LATERAL (SELECT * FROM task_inputs WHERE task_id = next.id LIMIT 1) input
ORDER BY is_parked, turn
