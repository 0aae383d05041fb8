UPDATE tasks SET progress = (coalesce(progress, '{}')::jsonb || $3::jsonb)::text
WHERE id = $1 AND attempt = $2 AND state = 'running'
