UPDATE tasks SET due_at = now() + make_interval(secs => $3)
FROM unnest($1::bigint[], $2::integer[]) AS held(id, attempt)
WHERE tasks.id = held.id AND tasks.attempt = held.attempt AND state = 'running'
RETURNING tasks.id, tasks.attempt
