-- Returns the last $2 buckets of $1 seconds. The latest 500 tasks that the tally has not reached are counted too. Under
-- load there are thousands of those, and the rest appear a second or two later.
WITH last AS (SELECT to_timestamp(floor(extract(epoch FROM now()) / $1) * $1) AS start)
SELECT start, sum(succeeded)::bigint AS succeeded, sum(failed)::bigint AS failed
FROM (
    SELECT start - make_interval(secs => $1 * back) AS start, 0 AS succeeded, 0 AS failed
    FROM last, generate_series(0, $2 - 1) AS back
    UNION ALL
    SELECT start, succeeded, failed FROM task_counts WHERE seconds = $1 AND start > now() - make_interval(secs => $1 * $2)
    UNION ALL
    SELECT to_timestamp(floor(date_part('epoch', finished_at) / $1) * $1), (state <> 'failed')::integer, (state = 'failed')::integer
    FROM (
        SELECT finished_at, state, from_client FROM tasks WHERE finished_at > (SELECT reached FROM walks WHERE name = 'tally')
        ORDER BY finished_at DESC
        LIMIT 500
    ) untallied
    WHERE from_client
) counts
WHERE start BETWEEN (SELECT start - make_interval(secs => $1 * ($2 - 1)) FROM last) AND now()
GROUP BY start
ORDER BY start
