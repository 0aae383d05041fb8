-- Returns the clients' tasks that follow the one with the end $1 and the id $2, and that finished before $3.
SELECT * FROM tasks
WHERE (finished_at, id) > ($1, $2) AND finished_at < $3 AND from_client
ORDER BY finished_at, id
LIMIT 500
