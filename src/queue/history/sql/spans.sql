-- Returns the spans of time between $5 and $6 in which a task with the label $9 may have finished, the latest first.
-- The first span is the time that the tally has not reached.
--
-- `+ interval '0'` rules out the index `task_spans_by_end`, which holds the spans of all labels.
(SELECT reached + interval '1 microsecond' AS first_end, timestamptz 'infinity' AS last_end FROM walks WHERE name = 'tally')
UNION ALL
(SELECT first_end, last_end FROM task_spans WHERE label = $9 AND first_end <= $6 AND last_end + interval '0' >= $5
 ORDER BY first_end DESC)
