UPDATE tasks SET due_at = now() + make_interval(secs => $3), activity = held.activity
FROM unnest($1::bigint[], $2::integer[], $4::text[]) AS held(id, attempt, activity)
WHERE tasks.id = ANY ($1) AND tasks.id = held.id AND tasks.attempt = held.attempt AND state = 'running'
RETURNING tasks.id, tasks.attempt
