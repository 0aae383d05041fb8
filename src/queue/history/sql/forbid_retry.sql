UPDATE tasks SET kept = 1 WHERE id = ANY ($1) AND state || '' = 'failed'
