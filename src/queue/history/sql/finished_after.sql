SELECT ended.*
FROM producer_types types, LATERAL (
    SELECT * FROM tasks
    WHERE (finished_at, id) > (last_task_end, last_task_id) AND finished_at < $2 AND from_client
    ORDER BY finished_at, id
    LIMIT 500
) ended
WHERE types.id = $1
ORDER BY finished_at, ended.id
