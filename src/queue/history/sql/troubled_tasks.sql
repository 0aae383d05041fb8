-- Reads the tasks $1, with what the tasks above and under each say about it. LIMIT 1 and OFFSET 0 keep each of these a
-- look-up by key or by parent. As joins, they may read all tasks.
SELECT task.id, task.parent_id, correlation_id, business_task_id, reply_to, owner, from_client, follows_parent, stream,
       state, kept, accepted_at, failures, error, CASE WHEN state = 'failed' THEN report END AS report, job, lineage.*,
       coalesce(starts_with(error, 'it was cancelled by '), false) AS is_cancelled, needs_data,
       EXISTS (
           SELECT FROM (SELECT * FROM tasks WHERE parent_id = task.id OFFSET 0) step
           WHERE step.state = 'failed' AND NOT step.follows_parent
       ) AS has_failed_step
FROM unnest($1::bigint[]) WITH ORDINALITY AS wanted(id, place),
LATERAL (SELECT * FROM tasks WHERE id = wanted.id LIMIT 1) task,
LATERAL (SELECT job FROM task_inputs WHERE task_id = wanted.id LIMIT 1) input,
LATERAL (
    WITH RECURSIVE upward AS (
        SELECT task.parent_id, task.correlation_id, task.stream, task.entry_stream
        UNION ALL
        SELECT parent.* FROM upward, LATERAL (
            SELECT parent_id, correlation_id, stream, entry_stream FROM tasks WHERE id = upward.parent_id LIMIT 1
        ) parent
    )
    SELECT array_agg(DISTINCT name) AS streams, min(correlation_id) FILTER (WHERE parent_id IS NULL) AS root_correlation_id
    FROM upward, unnest(ARRAY[stream, entry_stream]) AS name
) lineage
WHERE root_correlation_id IS NOT NULL
ORDER BY place
