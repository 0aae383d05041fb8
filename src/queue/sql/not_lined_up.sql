SELECT job, payload IS NOT NULL OR payload_file IS NOT NULL
FROM (
    SELECT id FROM tasks
    WHERE finished_at IS NULL AND turn IS NULL AND from_client
      AND NOT ARRAY[stream, entry_stream] && ARRAY (SELECT name FROM paused_streams)
    OFFSET 0
) open
JOIN task_inputs ON task_id = id
WHERE id < $1
ORDER BY id
