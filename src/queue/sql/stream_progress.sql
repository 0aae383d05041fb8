-- For each stream with ready tasks, a text that changes when its first task, a running one, or a count of one does.
-- The loads of all streams get further together, since they share the lane.
WITH open AS MATERIALIZED (
    SELECT id, stream, turn, attempt, failures, activity, due_at, state = 'running' AS is_running,
           state <> 'running' AND due_at <= now() AS is_ready, CASE WHEN coalesce(turn, admitted_turn) IS NULL THEN stream ELSE '' END AS line
    FROM open_tasks
    WHERE NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams)
), lines AS (
    SELECT array_agg(DISTINCT stream) FILTER (WHERE is_ready) AS streams,
           concat_ws(' ', min(turn), min(due_at) FILTER (WHERE is_ready AND turn IS NULL),
                     sum(hashtext(concat_ws(' ', id, attempt, failures, activity))) FILTER (WHERE is_running)) AS progress
    FROM open
    GROUP BY line
)
-- A stream may have tasks in the lane and outside it. Each of the two can stall alone.
SELECT stream, progress FROM lines, unnest(streams) AS stream
