-- Stores the keys $3 that the delta with the mark $1 has sent, and whether its consumer now holds a record of each.
INSERT INTO delta_keys AS known (mark_id, key, is_held, as_of)
SELECT $1, key, bool_or(is_held), $2 FROM unnest($3::text[], $4::boolean[]) AS sent(key, is_held) GROUP BY key ORDER BY key
ON CONFLICT (mark_id, key) DO UPDATE
SET is_held = excluded.is_held OR (known.is_held AND known.as_of = excluded.as_of), as_of = excluded.as_of
WHERE known.as_of <= excluded.as_of
