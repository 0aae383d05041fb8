WITH stretch AS MATERIALIZED (
    SELECT reached AS first, last
    FROM walks, LATERAL (
        SELECT max(finished_at) AS last
        FROM (SELECT finished_at FROM tasks WHERE finished_at > reached AND finished_at <= $2 ORDER BY 1 LIMIT $3) ahead
    ) far
    WHERE name = $1
)
UPDATE walks SET reached = last FROM stretch WHERE name = $1 AND last IS NOT NULL
RETURNING first, last
