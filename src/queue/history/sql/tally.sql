-- Counts the tasks that finished after $1 and by $2 into buckets of the widths $3, and notes their spans. Returns those
-- of the stream $4.
WITH ended AS (
    SELECT id, correlation_id, finished_at, state, stream, owner, from_client, rank() OVER (ORDER BY finished_at) / 1000 AS slice
    FROM tasks
    WHERE finished_at > $1 AND finished_at <= $2
), grouped AS (
    SELECT slice, stream, owner, from_client, state, min(finished_at) AS first_end, max(finished_at) AS last_end, count(*)
    FROM ended
    GROUP BY slice, stream, owner, from_client, state, date_trunc('minute', finished_at AT TIME ZONE 'UTC')
), counted AS (
    INSERT INTO task_counts AS known
    SELECT seconds, to_timestamp(floor(extract(epoch FROM first_end) / seconds) * seconds),
           coalesce(sum(count) FILTER (WHERE state <> 'failed'), 0), coalesce(sum(count) FILTER (WHERE state = 'failed'), 0)
    FROM grouped, unnest($3::integer[]) AS seconds
    WHERE from_client
    GROUP BY 1, 2
    ON CONFLICT (seconds, start) DO UPDATE
    SET succeeded = known.succeeded + excluded.succeeded, failed = known.failed + excluded.failed
), spanned AS (
    INSERT INTO task_spans
    SELECT label, min(first_end), max(last_end)
    FROM grouped, unnest(ARRAY['stream ' || stream, 'owner ' || owner]) AS label
    GROUP BY label, slice
)
SELECT id, correlation_id, stream, state, finished_at, job
-- LIMIT 1 keeps this a look-up by key. As a join, it may read all inputs.
FROM ended, LATERAL (SELECT job FROM task_inputs WHERE task_id = ended.id LIMIT 1) input
WHERE stream = $4
