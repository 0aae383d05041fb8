-- Deletes the last traces of the tasks $1, which frees their correlation ids and their keys.
WITH forgotten AS (
    DELETE FROM tasks WHERE id = ANY ($1) RETURNING id
)
DELETE FROM task_keys WHERE task_id = ANY (ARRAY (SELECT id FROM forgotten))
