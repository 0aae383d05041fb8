UPDATE tasks SET state = 'running', started_at = coalesce(started_at, $2), activity = $3
WHERE id = $1 AND num_nulls(finished_at) = 1
