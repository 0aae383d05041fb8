-- Removes the job $1 unless it is of the type $2, and counts its unsent messages as discarded.
WITH removed AS (
    DELETE FROM producer_jobs WHERE id = $1 AND type_id IS DISTINCT FROM $2 RETURNING type_id, position
)
UPDATE producer_types SET discarded = discarded + messages - position FROM removed WHERE id = type_id
