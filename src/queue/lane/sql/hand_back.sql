-- Makes the task $1 ready again, if the lane still shows it as running.
UPDATE tasks SET state = 'ready', due_at = now() WHERE id = $1 AND state = 'running' AND admitted_turn IS NULL
