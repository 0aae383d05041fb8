-- Saves the progress $2 and the reports $3 of the tasks $1, and makes them wait for at most $4 seconds. With NULL there
-- a task waits without a limit, and with 0 it is ready at once.
UPDATE tasks
SET (progress, report, state, awaited, due_at) = (
    SELECT ($2::text[])[place], coalesce(($3::text[])[place], report), CASE WHEN seconds = 0 THEN 'ready' ELSE 'waiting' END,
           CASE WHEN seconds = 0 THEN 0 ELSE 1 END, coalesce(now() + make_interval(secs => seconds), 'infinity')
    -- OFFSET 0 has the position computed once, and not for each use.
    FROM (SELECT array_position($1::bigint[], id) OFFSET 0) found(place), LATERAL (SELECT ($4::float8[])[place]) given(seconds)
)
WHERE id = ANY ($1)
