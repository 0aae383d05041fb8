-- Returns the tasks of the stream $1 that wait to be woken.
SELECT id, progress FROM tasks
WHERE finished_at IS NULL AND turn IS NULL AND stream = $1 AND state = 'waiting' AND awaited > 0 AND due_at > now()
