-- The lowest open turn from $1 on, and at most $2.
SELECT least(
    $2,
    (SELECT turn FROM tasks WHERE finished_at IS NULL AND turn >= $1 AND NOT is_parked ORDER BY is_parked, turn LIMIT 1),
    (SELECT turn FROM tasks WHERE finished_at IS NULL AND turn >= $1 AND is_parked ORDER BY is_parked, turn LIMIT 1)
)
