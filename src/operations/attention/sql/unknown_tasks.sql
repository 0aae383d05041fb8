-- Returns up to $2 of the tasks $1 that belong to no concern. OFFSET 0 keeps this a look-up by key.
SELECT id FROM unnest($1::bigint[]) AS id
WHERE NOT EXISTS (SELECT FROM concern_tasks WHERE task_id = id OFFSET 0)
LIMIT $2
