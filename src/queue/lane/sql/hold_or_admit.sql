-- Gives the tasks $1 the footprints $2. A task is admitted where $3 is true, and held back otherwise. An admitted
-- task's turn moves to `admitted_turn` until it finishes, which lets the runner claim it.
UPDATE tasks
SET (footprint, is_parked, is_large, admitted_turn, turn, due_at) = (
    SELECT ($2::text[])[place], NOT is_admitted, is_large AND NOT is_admitted, CASE WHEN is_admitted THEN turn END,
           CASE WHEN NOT is_admitted THEN turn END, CASE WHEN is_admitted THEN now() ELSE due_at END
    -- OFFSET 0 has the position computed once, and not for each use.
    FROM (SELECT array_position($1::bigint[], id) OFFSET 0) found(place), LATERAL (SELECT ($3::boolean[])[place]) given(is_admitted)
)
WHERE id = ANY ($1) AND finished_at IS NULL
