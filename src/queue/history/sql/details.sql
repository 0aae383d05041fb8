-- Reads the details of the tasks in `found`, which the caller defines.
SELECT id, parent_id, correlation_id, business_task_id, reply_to, owner, from_client, follows_parent, stream, state, kept,
       accepted_at, started_at, finished_at, failures, error, activity, job, report IS NOT NULL AS has_report,
       -- A list has no use for a long report, unless it says why the task failed.
       CASE WHEN state = 'failed' OR octet_length(report) < 8192 THEN report END AS report,
       CASE WHEN isfinite(due_at) AND due_at > now() THEN due_at END AS due_at,
       awaited > 0 AND state = 'waiting' AS awaits_others, footprint IS NOT NULL AND turn IS NOT NULL AS is_held_back,
       CASE WHEN awaited > 0 THEN (
           -- OFFSET 0 leaves the planner only the index of parents, whatever is asked of the children.
           SELECT error FROM (SELECT * FROM tasks WHERE parent_id = found.id OFFSET 0) step
           WHERE finished_at IS NULL AND error IS NOT NULL AND NOT follows_parent
           LIMIT 1
       ) END AS step_error,
       ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams) AS is_paused
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
FROM found, LATERAL (SELECT job FROM task_inputs WHERE task_id = found.id LIMIT 1) input
ORDER BY finished_at DESC, id DESC
