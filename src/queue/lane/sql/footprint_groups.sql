-- Returns a row for each footprint of the held and the admitted tasks: whether such a task is admitted, and the first
-- that is held. The rows are ordered by that task's turn.
--
-- The recursion jumps through the index from one footprint to the next, so a long backlog costs nothing.
WITH RECURSIVE known(footprint) AS (
    SELECT min(footprint) FROM tasks WHERE finished_at IS NULL AND footprint IS NOT NULL
    UNION ALL
    SELECT (SELECT min(footprint) FROM tasks WHERE finished_at IS NULL AND footprint > known.footprint) FROM known
    WHERE footprint IS NOT NULL
)
SELECT known.footprint, first.turn, first.is_ready, (
    SELECT turn IS NULL FROM tasks WHERE finished_at IS NULL AND footprint = known.footprint
    ORDER BY footprint DESC, turn DESC LIMIT 1
) AS has_admitted
FROM known LEFT JOIN LATERAL (
    SELECT turn, (failures = 0 AND state <> 'running' OR due_at <= clock_timestamp())
    AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams) AS is_ready
    FROM tasks WHERE finished_at IS NULL AND footprint = known.footprint
    ORDER BY footprint, turn LIMIT 1
) first ON true
WHERE known.footprint IS NOT NULL
ORDER BY first.turn
