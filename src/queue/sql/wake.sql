-- Ends the sleep of the tasks $1. They are locked in the order of their ids, so that two nodes cannot deadlock.
UPDATE tasks SET due_at = now()
WHERE id = ANY (ARRAY (
    SELECT id FROM tasks WHERE id = ANY ($1) AND state = 'waiting' AND isfinite(due_at) ORDER BY id FOR UPDATE
))
