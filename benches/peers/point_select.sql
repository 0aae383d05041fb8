\set task random(1, 60000)
SELECT state, result FROM peer_tasks WHERE id = :task;
