-- Returns the paused streams, and since when each has held up a task.
SELECT name, paused_by, (
    SELECT min(greatest(accepted_at, paused_at)) FROM open_tasks WHERE name IN (stream, entry_stream)
) AS holding_since
FROM paused_streams
