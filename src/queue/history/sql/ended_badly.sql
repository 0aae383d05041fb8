-- Returns about $3 tasks that finished after $1 and by $2, from the partial indexes of those that failed, had no data
-- or tell of a refusal.
WITH candidates AS (
    (SELECT id, finished_at FROM tasks WHERE state = 'failed' AND finished_at > $1 AND finished_at <= $2
     ORDER BY finished_at FETCH FIRST ($3::bigint) ROWS WITH TIES)
    UNION
    (SELECT id, finished_at FROM tasks WHERE state = 'no_data' AND finished_at > $1 AND finished_at <= $2
     ORDER BY finished_at FETCH FIRST ($3::bigint) ROWS WITH TIES)
    UNION
    (SELECT id, finished_at FROM tasks WHERE follows_parent AND parent_id IS NULL AND finished_at > $1 AND finished_at <= $2
     ORDER BY finished_at FETCH FIRST ($3::bigint) ROWS WITH TIES)
)
SELECT id, finished_at FROM candidates ORDER BY finished_at FETCH FIRST ($3::bigint) ROWS WITH TIES
