UPDATE tasks
SET state = ended.state, report = coalesce(ended.report, tasks.report), error = ended.error,
    finished_at = clock_timestamp()
FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[]) AS ended(id, state, report, error)
WHERE tasks.id = ended.id
RETURNING watchers
