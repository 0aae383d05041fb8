-- Each row is locked before its turn is drawn, so two nodes that do this at once keep the order too.
WITH locked AS MATERIALIZED (
    SELECT id FROM tasks WHERE id = ANY ($1) AND state = 'waiting' AND NOT isfinite(due_at) ORDER BY id FOR UPDATE
), turns AS MATERIALIZED (
    SELECT id, nextval('task_numbers') AS turn FROM locked
), noted AS (
    INSERT INTO task_events (task_id, text) SELECT id, 'Lined up behind the earlier loads' FROM turns
)
UPDATE tasks
SET state = 'ready', due_at = now(),
    turn = (SELECT array_agg(turn ORDER BY id) FROM turns)[array_position((SELECT array_agg(id ORDER BY id) FROM turns), id)]
WHERE id = ANY (ARRAY (SELECT id FROM turns))
