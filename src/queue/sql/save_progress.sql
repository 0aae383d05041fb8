-- Adds the fields of the JSON object $3 to the progress of the task $1, if it still runs under the attempt $2.
UPDATE tasks SET progress = (coalesce(progress, '{}')::jsonb || $3::jsonb)::text
WHERE id = $1 AND attempt = $2 AND state = 'running'
