UPDATE tasks
SET state = ended.state, report = coalesce(ended.report, tasks.report), error = ended.error,
    started_at = coalesce(started_at, CASE WHEN ended.error IS NULL THEN now() END), finished_at = clock_timestamp()
FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) AS ended(id, state, report, error)
-- Not `finished_at IS NULL`, which would invite the planner to use an index of the open tasks.
WHERE tasks.id = ended.id AND num_nulls(finished_at) = 1
RETURNING watchers
