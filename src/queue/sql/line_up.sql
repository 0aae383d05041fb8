-- Gives the tasks $1 turns at the back of the lane, in the order of their ids. Each row is locked before it gets its
-- turn, so the order also holds when two nodes do this at once.
WITH locked AS (
    SELECT id FROM tasks WHERE id = ANY ($1) AND state = 'waiting' AND NOT isfinite(due_at) ORDER BY id FOR UPDATE
), turns AS (
    SELECT id, nextval('task_numbers') AS turn FROM locked
), noted AS (
    INSERT INTO task_events (task_id, text) SELECT id, 'Lined up behind the earlier loads' FROM turns
)
UPDATE tasks
SET state = 'ready', due_at = now(),
    turn = (SELECT array_agg(turn ORDER BY id) FROM turns)[array_position((SELECT array_agg(id ORDER BY id) FROM turns), id)]
WHERE id = ANY (ARRAY (SELECT id FROM turns))
