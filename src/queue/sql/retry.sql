-- A task of the lane goes to the back of it. Children that had finished run again if they failed or report on it.
UPDATE tasks
SET state = 'ready', finished_at = NULL, due_at = now(), failures = 0, error = NULL,
    turn = CASE WHEN turn IS NOT NULL THEN nextval('task_numbers') END
WHERE (id = $1 OR parent_id = $1 AND (state = 'failed' OR finished_at IS NOT NULL AND follows_parent))
  AND EXISTS (SELECT FROM tasks WHERE id = $1 AND state = 'failed')
