-- The stretches of time in which a task with the label $9 ended, the latest first: the untallied one, then the others.
(SELECT reached + interval '1 microsecond' AS first_end, timestamptz 'infinity' AS last_end FROM walks WHERE name = 'tally')
UNION ALL
(SELECT first_end, last_end FROM task_spans WHERE label = $9 AND first_end <= $6 AND last_end + interval '0' >= $5
 ORDER BY first_end DESC)
