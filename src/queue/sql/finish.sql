-- Finishes the tasks $1 with the states $2, the reports $3 and the errors $4, and returns who waits for each.
--
-- The values are looked up by position, because a join with the arrays would read the whole table if it was planned
-- while the table was small.
UPDATE tasks
SET (state, report, error, started_at) = (
        SELECT ($2::text[])[place], coalesce(($3::text[])[place], report), ($4::text[])[place],
               coalesce(started_at, CASE WHEN ($4::text[])[place] IS NULL THEN now() END)
        -- OFFSET 0 has the position computed once, and not for each use.
        FROM (SELECT array_position($1::bigint[], id) OFFSET 0) ended(place)
    ),
    finished_at = clock_timestamp(), turn = coalesce(turn, admitted_turn)
WHERE id = ANY ($1) AND finished_at IS NULL
RETURNING watchers
