INSERT INTO sinks AS known
SELECT left(name, 400), max(at) FILTER (WHERE succeeded), max(at) FILTER (WHERE NOT succeeded), (array_agg(id ORDER BY at DESC))[1]
FROM unnest($1::text[], $2::text[], $3::boolean[], $4::timestamptz[]) AS delivery(name, id, succeeded, at)
GROUP BY 1
ON CONFLICT (name) DO UPDATE
SET last_success = greatest(known.last_success, excluded.last_success),
    last_failure = greatest(known.last_failure, excluded.last_failure),
    correlation_id = excluded.correlation_id
