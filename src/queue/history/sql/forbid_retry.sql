-- Marks the failed ones of the tasks $1 as having lost their input. `|| ''` keeps the planner from reading all of the
-- index `tasks_failed`.
UPDATE tasks SET kept = 1 WHERE id = ANY ($1) AND state || '' = 'failed'
