-- For each stream with ready tasks, returns a text that changes with any progress: when another task is first in line,
-- when a task starts or stops running, or when a running task's activity changes. The tasks of the lane make progress
-- together, whatever their stream.
--
-- MATERIALIZED has the columns computed once for each task, and not in each aggregate.
WITH open AS MATERIALIZED (
    SELECT id, stream, turn, attempt, failures, activity, due_at, state = 'running' AS is_running,
           state <> 'running' AND due_at <= now() AS is_ready,
           CASE WHEN coalesce(turn, admitted_turn) IS NULL THEN stream ELSE '' END AS queue
    FROM open_tasks
    WHERE NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams)
), queues AS (
    SELECT array_agg(DISTINCT stream) FILTER (WHERE is_ready) AS streams,
           concat_ws(' ', min(turn), min(due_at) FILTER (WHERE is_ready AND turn IS NULL),
                     sum(hashtext(concat_ws(' ', id, attempt, failures, activity))) FILTER (WHERE is_running)) AS progress
    FROM open
    GROUP BY queue
)
-- A stream may have tasks both in the lane and outside it. Either group can stall alone, so each gets a row.
SELECT stream, progress FROM queues, unnest(streams) AS stream
