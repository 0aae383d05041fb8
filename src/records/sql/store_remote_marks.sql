INSERT INTO hub_marks AS known (name, seen, taken_at, reached)
SELECT DISTINCT ON (name) name, change, $3, CASE WHEN $4 THEN change END
FROM unnest($1::text[], $2::timestamptz[]) AS offered(name, change)
ON CONFLICT (name) DO UPDATE
SET seen = excluded.seen, taken_at = excluded.taken_at, reached = coalesce(excluded.reached, known.reached)
WHERE (excluded.taken_at >= known.taken_at OR excluded.seen >= known.seen)
