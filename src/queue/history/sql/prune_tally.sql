WITH counts AS (
    DELETE FROM task_counts WHERE start < now() - make_interval(secs => 100 * seconds)
)
DELETE FROM task_spans WHERE ctid = ANY (ARRAY (SELECT ctid FROM task_spans WHERE last_end < $1 LIMIT 5000))
