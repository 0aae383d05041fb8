-- Unparks the tasks of the stream $1. If another pause still covers a task, the workers skip it, and it is soon parked
-- again.
UPDATE tasks SET is_parked = false
WHERE id = ANY (ARRAY (SELECT id FROM open_tasks WHERE is_parked AND turn IS NULL AND $1 IN (stream, entry_stream)))
