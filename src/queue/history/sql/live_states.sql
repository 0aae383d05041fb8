-- Returns the states of those of the tasks $1 that were not cancelled and still have their history.
SELECT id, state FROM tasks WHERE id = ANY ($1) AND kept > 0 AND starts_with(error, 'it was cancelled by ') IS NOT TRUE
