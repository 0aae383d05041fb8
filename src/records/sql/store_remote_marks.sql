-- Stores the marks $1 and $2 of an archive that was made at $3. They count as reached only if $4 is true.
-- A stored mark stays if it is both from a later archive and at a later change.
INSERT INTO hub_marks AS known (name, seen, taken_at, reached)
SELECT DISTINCT ON (name) name, change, $3, CASE WHEN $4 THEN change END
FROM unnest($1::text[], $2::timestamptz[]) AS offered(name, change)
ON CONFLICT (name) DO UPDATE
SET seen = excluded.seen, taken_at = excluded.taken_at, reached = coalesce(excluded.reached, known.reached)
WHERE (excluded.taken_at >= known.taken_at OR excluded.seen >= known.seen)
