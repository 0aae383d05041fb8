-- Locks and returns those of the tasks $1 that are still running under the attempts $2.
SELECT id, attempt FROM tasks
WHERE id = ANY ($1) AND state = 'running'
  -- IS TRUE makes this a hashed look-up. A join would compare all pairs.
  AND (id, attempt) IN (SELECT * FROM unnest($1::bigint[], $2::integer[])) IS TRUE
FOR UPDATE
