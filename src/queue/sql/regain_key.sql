-- Gives the key $1 to the task $2 if it is free, and returns whether the task now holds it.
WITH regained AS (INSERT INTO task_keys VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING key)
SELECT EXISTS (SELECT FROM regained) OR EXISTS (SELECT FROM task_keys WHERE key = $1 AND task_id = $2)
