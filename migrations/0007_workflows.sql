-- The task's parent fails if the task ends without data, so a retry of the parent runs it again.
ALTER TABLE tasks ADD needs_data boolean NOT NULL DEFAULT false;

-- The tasks that may be on their way to the lane. Thousands of waiting runs and their steps stay out of this index.
CREATE INDEX tasks_before_lane ON tasks (id)
WHERE finished_at IS NULL AND turn IS NULL AND admitted_turn IS NULL AND awaited = 0 AND (from_client OR due_at = 'infinity');
