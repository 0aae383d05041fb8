-- Returns the lowest turn from $1 on whose task is neither finished nor held back, but at most $2.
SELECT least($2, (SELECT turn FROM tasks WHERE finished_at IS NULL AND turn >= $1 AND NOT is_parked ORDER BY is_parked, turn LIMIT 1))
