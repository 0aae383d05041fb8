-- A task that another pause still holds is passed over by the workers, and soon parked again.
UPDATE tasks SET is_parked = false
WHERE id = ANY (ARRAY (SELECT id FROM open_tasks WHERE is_parked AND turn IS NULL AND $1 IN (stream, entry_stream)))
