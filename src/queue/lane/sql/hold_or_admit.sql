-- Gives the tasks $1 the footprints $2, and holds them back or, as $3 says, admits them. An admitted task has its turn
-- set aside until it ends, which lets the runner claim it.
UPDATE tasks
SET (footprint, is_parked, is_large, admitted_turn, turn, due_at) = (
    SELECT ($2::text[])[place], NOT is_admitted, is_large AND NOT is_admitted, CASE WHEN is_admitted THEN turn END,
           CASE WHEN NOT is_admitted THEN turn END, CASE WHEN is_admitted THEN now() ELSE due_at END
    FROM (SELECT array_position($1::bigint[], id) OFFSET 0) found(place), LATERAL (SELECT ($3::boolean[])[place]) said(is_admitted)
)
WHERE id = ANY ($1) AND num_nulls(finished_at) = 1
