-- `src/app/reload/mod.rs` describes these two.
CREATE TABLE reloads (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    -- The number of the latest reload.
    proposed    bigint NOT NULL DEFAULT 0,
    -- The number of the latest reload that was accepted.
    accepted    bigint NOT NULL DEFAULT 0,
    accepted_at timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO reloads DEFAULT VALUES;

CREATE TABLE nodes (
    id          bigint PRIMARY KEY,
    name        text NOT NULL,
    alive_until timestamptz NOT NULL,
    -- Which reloads the node has checked and applied, and what it found.
    progress    jsonb NOT NULL
);

-- `src/operations/attention/mod.rs` describes these three.
CREATE TABLE concerns (
    id   bigint PRIMARY KEY,
    body jsonb NOT NULL
);

CREATE TABLE concern_tasks (
    task_id    bigint PRIMARY KEY,
    concern_id bigint NOT NULL
);
CREATE INDEX concern_tasks_by_concern ON concern_tasks (concern_id, task_id);

-- The tasks that finished by this time have been looked at.
CREATE TABLE attention_mark (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    reached  timestamptz NOT NULL DEFAULT now()
);
INSERT INTO attention_mark DEFAULT VALUES;
