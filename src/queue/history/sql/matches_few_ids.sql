-- Whether fewer than $2 correlation ids begin with $1. chr(1114111) is the last character of Unicode.
SELECT count(*) < $2
FROM (SELECT FROM tasks WHERE from_client AND correlation_id BETWEEN $1 AND $1 || chr(1114111) LIMIT $2) matching
