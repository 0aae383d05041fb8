CREATE TABLE peer_tasks (
    id             bigserial PRIMARY KEY,
    correlation_id text NOT NULL UNIQUE,
    state          text NOT NULL DEFAULT 'ready',
    payload        text NOT NULL,
    result         text
);
CREATE INDEX ON peer_tasks (id) WHERE state = 'ready';
CREATE TABLE peer_records (key text PRIMARY KEY, body text NOT NULL);
