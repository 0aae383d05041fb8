-- Removes the payloads of the tasks $1, and returns the names of their files.
WITH dropped AS (
    UPDATE task_inputs SET payload = NULL, payload_file = NULL
    WHERE task_id = ANY ($1) AND num_nonnulls(payload, payload_file) > 0
)
-- This query still sees the rows as they were before the update. `num_nulls` means IS NOT NULL, and keeps the planner
-- from reading all of the index `task_inputs_by_file`.
SELECT payload_file FROM task_inputs WHERE task_id = ANY ($1) AND num_nulls(payload_file) = 0
