-- Returns the first $2 tasks of each of the concerns $1.
SELECT concern, task_id FROM unnest($1::bigint[]) AS concern, LATERAL (
    SELECT task_id FROM concern_tasks WHERE concern_id = concern ORDER BY task_id LIMIT $2
) first
