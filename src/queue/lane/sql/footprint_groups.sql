-- For each footprint of held and admitted tasks: whether one is admitted, and the first that is held. By that one's turn.
WITH RECURSIVE kind(footprint) AS (
    SELECT min(footprint) FROM tasks WHERE finished_at IS NULL AND footprint IS NOT NULL
    UNION ALL
    SELECT (SELECT min(footprint) FROM tasks WHERE finished_at IS NULL AND footprint > kind.footprint) FROM kind
    WHERE footprint IS NOT NULL
)
SELECT kind.footprint, first.turn, first.is_ready, (
    SELECT turn IS NULL FROM tasks WHERE finished_at IS NULL AND footprint = kind.footprint
    ORDER BY footprint DESC, turn DESC LIMIT 1
) AS has_admitted
FROM kind LEFT JOIN LATERAL (
    SELECT turn, (failures = 0 AND state <> 'running' OR due_at <= clock_timestamp())
    AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams) AS is_ready
    FROM tasks WHERE finished_at IS NULL AND footprint = kind.footprint
    ORDER BY footprint, turn LIMIT 1
) first ON true
WHERE kind.footprint IS NOT NULL
ORDER BY first.turn
