-- Moves the cursor $1 past about $3 tasks that finished by $2, and returns its old and its new time. MATERIALIZED has
-- the new time computed once, and not for each use.
WITH next AS MATERIALIZED (
    SELECT reached AS first, last
    FROM walks, LATERAL (
        SELECT max(finished_at) AS last
        FROM (SELECT finished_at FROM tasks WHERE finished_at > reached AND finished_at <= $2 ORDER BY 1 LIMIT $3) ahead
    ) far
    WHERE name = $1
)
UPDATE walks SET reached = last FROM next WHERE name = $1 AND last IS NOT NULL
RETURNING first, last
