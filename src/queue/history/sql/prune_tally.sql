-- Deletes the buckets that are more than 100 widths old, and a batch of the spans that ended before $1.
WITH counts AS (
    DELETE FROM task_counts WHERE start < now() - make_interval(secs => 100 * seconds)
)
DELETE FROM task_spans WHERE ctid = ANY (ARRAY (SELECT ctid FROM task_spans WHERE last_end < $1 LIMIT 5000))
