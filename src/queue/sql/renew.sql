-- $1, $2 and $4: tasks, their attempts and their activities. $3: the lease in seconds.
-- Gives those that are still held, and whether each was renewed. One that is locked must not hold up the others.
WITH held AS MATERIALIZED (
    SELECT given.* FROM unnest($1::bigint[], $2::integer[], $4::text[]) AS given(id, attempt, activity)
    WHERE EXISTS (SELECT FROM tasks WHERE id = given.id AND attempt = given.attempt AND state = 'running' OFFSET 0)
), free AS MATERIALIZED (
    SELECT id FROM tasks WHERE id = ANY (ARRAY (SELECT id FROM held)) FOR UPDATE SKIP LOCKED
), renewed AS (
    UPDATE tasks SET due_at = now() + make_interval(secs => $3), activity = held.activity
    FROM held
    WHERE tasks.id = ANY (ARRAY (SELECT id FROM free)) AND tasks.id = held.id AND tasks.attempt = held.attempt
      AND state = 'running'
    RETURNING tasks.id
)
SELECT id, attempt, id IN (SELECT id FROM renewed) FROM held
