-- Returns the first start and the first turn of each failed task that can be retried, and of each unfinished retry.
SELECT coalesce(started_at, accepted_at), coalesce(first_turn, turn, id)
FROM (
    (SELECT started_at, accepted_at, first_turn, turn, id FROM tasks WHERE state = 'failed' AND kept = 2 AND from_client)
    UNION ALL
    (SELECT started_at, accepted_at, first_turn, turn, id FROM open_tasks WHERE first_turn IS NOT NULL)
) retryable
