-- A join with the arrays would walk the whole table, if it was planned while that was small.
UPDATE tasks
SET (state, report, error, started_at) = (
        SELECT ($2::text[])[place], coalesce(($3::text[])[place], report), ($4::text[])[place],
               coalesce(started_at, CASE WHEN ($4::text[])[place] IS NULL THEN now() END)
        FROM (SELECT array_position($1::bigint[], id) OFFSET 0) ended(place)
    ),
    finished_at = clock_timestamp(), turn = coalesce(turn, admitted_turn)
-- Not `finished_at IS NULL`, which would invite the planner to use an index of the open tasks.
WHERE id = ANY ($1) AND num_nulls(finished_at) = 1
RETURNING watchers
