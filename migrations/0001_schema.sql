-- Ties this database to one home folder, which holds the large payloads.
CREATE TABLE installation (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    home_id  text NOT NULL,
    has_started boolean NOT NULL DEFAULT false
);

CREATE TABLE users (
    name          text PRIMARY KEY,
    role          text NOT NULL,
    password_hash text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now()
);

-- Tasks. `src/queue/mod.rs` describes the states.
-- The tables around `tasks` have no foreign keys: each would cost a trigger call per row on the busiest path.

CREATE SEQUENCE task_numbers;

CREATE TABLE tasks (
    id               bigint PRIMARY KEY,
    parent_id        bigint,
    -- The order in the lane: a number from `task_numbers`, taken when the task lined up.
    turn             bigint,
    accepted_at      timestamptz NOT NULL DEFAULT now(),
    -- When the task may next be claimed: the end of its backoff, of its wait, or of its lease.
    due_at           timestamptz NOT NULL DEFAULT now(),
    started_at       timestamptz,
    finished_at      timestamptz,
    -- Counts claims. A worker's every write names the attempt that it holds.
    attempt          integer NOT NULL DEFAULT 0,
    failures         integer NOT NULL DEFAULT 0,
    -- How many unfinished tasks this one waits for.
    awaited          integer NOT NULL DEFAULT 0,
    -- What retention has left of it: 2 all, 1 its history but nothing to retry with, 0 only its ids and its state.
    kept             smallint NOT NULL DEFAULT 2,
    -- Set aside in the indexes, because its stream is paused.
    is_parked        boolean NOT NULL DEFAULT false,
    -- False for the gateway's own tasks, which only borrow a correlation id for their logs.
    from_client      boolean NOT NULL,
    -- It reports on its parent, and so runs again when that is retried.
    follows_parent   boolean NOT NULL,
    state            text NOT NULL DEFAULT 'ready',
    correlation_id   text COLLATE "C" NOT NULL,
    business_task_id text,
    reply_to         text,
    entry_stream     text NOT NULL,
    stream           text COLLATE "C" NOT NULL,
    owner            text NOT NULL,
    -- The tasks that wait for this one.
    watchers         bigint[],
    progress         text,
    -- How far a long run has come, for people to read.
    activity         text,
    error            text,
    report           text
);
CREATE UNIQUE INDEX correlation_id_is_accepted_once ON tasks (correlation_id) WHERE from_client;
CREATE INDEX tasks_in_lane ON tasks (is_parked, turn) WHERE finished_at IS NULL AND turn IS NOT NULL;
CREATE INDEX tasks_to_claim ON tasks (stream, is_parked, due_at, id) WHERE finished_at IS NULL AND turn IS NULL;
CREATE INDEX tasks_by_end ON tasks (finished_at, id) WHERE finished_at IS NOT NULL;
CREATE INDEX tasks_failed ON tasks (finished_at, id) WHERE state = 'failed';
CREATE INDEX tasks_without_data ON tasks (finished_at, id) WHERE state = 'no_data';
-- A notification without a parent tells of a refusal.
CREATE INDEX tasks_refused ON tasks (finished_at, id) WHERE follows_parent AND parent_id IS NULL;
CREATE INDEX tasks_by_parent ON tasks (parent_id) WHERE parent_id IS NOT NULL;
-- Finished tasks pile up, so a share of the table is no measure of how much of the queue is dead.
ALTER TABLE tasks SET (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 20000);

-- Written so that each half is read from its index, whatever is asked of it.
CREATE VIEW open_tasks AS
    (SELECT * FROM tasks WHERE finished_at IS NULL AND turn IS NOT NULL OFFSET 0)
    UNION ALL
    (SELECT * FROM tasks WHERE finished_at IS NULL AND turn IS NULL OFFSET 0);

-- What never changes stays out of the row that is updated.
CREATE TABLE task_inputs (
    task_id      bigint PRIMARY KEY,
    job          text NOT NULL,
    request      text,
    payload      bytea,
    payload_file text
);
CREATE INDEX task_inputs_by_file ON task_inputs (payload_file) WHERE payload_file IS NOT NULL;
-- Most payloads are compressed already.
ALTER TABLE task_inputs ALTER payload SET STORAGE EXTERNAL;

-- Whatever else may be used only once: a dropped file, an archive's name, the ids on a strict stream.
CREATE TABLE task_keys (
    key     text COLLATE "C" CONSTRAINT key_is_used_once PRIMARY KEY,
    task_id bigint NOT NULL
);
CREATE INDEX task_keys_by_task ON task_keys (task_id);

-- What befell a task between its start and its end. One that ran once without trouble has no row here.
CREATE TABLE task_events (
    task_id  bigint NOT NULL,
    at       timestamptz NOT NULL DEFAULT clock_timestamp(),
    is_fault boolean NOT NULL DEFAULT false,
    text     text NOT NULL
);
CREATE INDEX task_events_by_task ON task_events (task_id);

CREATE TABLE paused_streams (
    name      text COLLATE "C" PRIMARY KEY,
    paused_by text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now()
);

-- Operations.

-- How far each walk along `tasks_by_end` has come: the tally, and the stages of retention.
CREATE TABLE walks (
    name    text PRIMARY KEY,
    reached timestamptz NOT NULL DEFAULT 'epoch'
);
INSERT INTO walks VALUES ('tally'), ('payloads'), ('failed_payloads'), ('history'), ('ids');

-- `src/history/tally.rs` describes these three.
CREATE TABLE task_counts (
    seconds   integer,
    start     timestamptz,
    succeeded bigint NOT NULL,
    failed    bigint NOT NULL,
    PRIMARY KEY (seconds, start)
);

CREATE TABLE task_spans (
    label     text COLLATE "C",
    first_end timestamptz,
    last_end  timestamptz NOT NULL,
    PRIMARY KEY (label, first_end)
);
CREATE INDEX task_spans_by_end ON task_spans (last_end);

CREATE TABLE sinks (
    name           text PRIMARY KEY,
    last_success   timestamptz,
    last_failure   timestamptz,
    -- Of the last delivery.
    correlation_id text NOT NULL
);

-- A changed clock is a new row, so that it does not make up for ticks that never were.
CREATE TABLE schedule_marks (
    name       text,
    clock      text,
    done_until timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (name, clock)
);

CREATE TABLE audit (
    at        timestamptz NOT NULL DEFAULT clock_timestamp(),
    user_name text NOT NULL,
    action    text NOT NULL,
    subject   text NOT NULL,
    -- Keeps a note that is collected twice from counting twice.
    PRIMARY KEY (at, user_name, action)
);

-- The record store. Only the lane writes to it.

-- Microseconds since 1970, never repeating and never going back. Unlike a transaction id, it survives a restore.
CREATE SEQUENCE record_clock;
CREATE FUNCTION tick_record_clock() RETURNS timestamptz LANGUAGE sql VOLATILE AS $$
    SELECT timestamptz 'epoch' + interval '1 microsecond' * setval(
        'record_clock', greatest(nextval('record_clock'), (extract(epoch FROM clock_timestamp()) * 1000000)::bigint))
$$;
CREATE SEQUENCE security_aliases;

CREATE TABLE records (
    -- A reading of `record_clock`. Changes commit in this order, so deltas and date filters both go by it.
    changed_at     timestamptz NOT NULL,
    security_alias bigint,
    -- Tells apart the records under one key: those of a batch or a transaction, or equal ones without an id.
    seq            integer NOT NULL,
    effective_date date,
    -- A deleted record stays, cut down to what identifies it, for deltas to report.
    deleted        boolean NOT NULL,
    feed           text COLLATE "C" NOT NULL,
    key            text COLLATE "C" NOT NULL,
    entity_id      text COLLATE "C",
    source_name    text COLLATE "C",
    -- The key of the security that this record refers to.
    security       text COLLATE "C",
    -- A security's other ids, in the form of its key.
    identifiers    text[] COLLATE "C",
    -- The kind of transaction that it came in, if no feed definition says so.
    kind           text,
    -- Canonical XML.
    body           text NOT NULL,
    PRIMARY KEY (key, feed, seq)
);
-- The predicate keeps the planner from using this index for look-ups by key while the table is still small.
CREATE INDEX records_by_change ON records (feed, changed_at) WHERE changed_at IS NOT NULL;
CREATE INDEX records_by_entity ON records (entity_id, feed) WHERE entity_id IS NOT NULL;
-- A security has one row whatever its date, so it is not worth an entry here.
CREATE INDEX records_by_date ON records (effective_date, feed) WHERE effective_date IS NOT NULL AND security_alias IS NULL;
-- A deleted security stays, so that it has its alias again if it comes back.
CREATE INDEX records_to_prune ON records (feed, changed_at) WHERE deleted AND security_alias IS NULL;
-- Tells quickly which records a spoke could not load.
CREATE INDEX deleted_securities ON records (key) WHERE deleted AND security_alias IS NOT NULL;

-- Finds a security by its other ids. The first load that needs it brings it up to date, in sorted bulk. A GIN index
-- on `identifiers` cost a fifth of every load of securities, and as much again in the background.
-- An entry is only a hint: it counts while the security's `identifiers` still has the id.
CREATE TABLE security_ids (
    id       text COLLATE "C",
    security text COLLATE "C",
    PRIMARY KEY (id, security)
);
CREATE TABLE security_ids_mark (indexed_until timestamptz PRIMARY KEY);
INSERT INTO security_ids_mark VALUES ('-infinity');

CREATE TABLE failed_records (
    task_id          bigint,
    file             integer,
    number           bigint,
    identifier_name  text NOT NULL,
    identifier_value text NOT NULL,
    reason_code      integer NOT NULL,
    description      text NOT NULL,
    PRIMARY KEY (task_id, file, number)
);

-- `src/records/marks.rs` describes these two.
CREATE TABLE delta_marks (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uid       text NOT NULL,
    -- What a spoke knows the mark by.
    name      text NOT NULL,
    feed      text COLLATE "C" NOT NULL,
    filters   jsonb NOT NULL,
    first_run timestamptz NOT NULL,
    confirmed timestamptz,
    last_run  timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX one_mark_for_a_uid_feed_and_filters ON delta_marks (uid, feed, md5(filters::text));

CREATE TABLE delta_keys (
    mark_id bigint,
    as_of   timestamptz NOT NULL,
    is_held boolean NOT NULL,
    key     text COLLATE "C",
    PRIMARY KEY (mark_id, key)
);
CREATE INDEX delta_keys_to_prune ON delta_keys (mark_id, as_of) WHERE NOT is_held;

-- On a spoke: how far it has come with each of its hubs' delta marks. `src/records/positions.rs` describes it.
CREATE TABLE hub_marks (
    name     text COLLATE "C" PRIMARY KEY,
    -- The newest archive that was loaded, even in part: its last change, and when it was made. By the hub's clock.
    seen     timestamptz NOT NULL,
    taken_at timestamptz NOT NULL,
    -- The last change of the newest archive that was loaded whole.
    reached  timestamptz
);

-- The information producer. `src/producer/mod.rs` describes how these are used.

-- A type's messages are numbered as they arrive. A position is a count of them.
CREATE TABLE producer_types (
    id             text COLLATE "C" PRIMARY KEY,
    messages       bigint NOT NULL DEFAULT 0,
    bytes          bigint NOT NULL DEFAULT 0,
    -- Messages that no job wanted, or whose job was deleted before they were sent.
    discarded      bigint NOT NULL DEFAULT 0,
    broken_replies bigint NOT NULL DEFAULT 0,
    -- How far a type with the source `tasks` has read the index `tasks_by_end`.
    last_task_end  timestamptz NOT NULL DEFAULT now(),
    last_task_id   bigint NOT NULL DEFAULT 0
);

CREATE TABLE producer_jobs (
    -- A job that is deleted and made again under its id is another job.
    number          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id              text COLLATE "C" NOT NULL UNIQUE,
    type_id         text COLLATE "C" NOT NULL,
    -- What ICS sent, as JSON.
    request         text NOT NULL,
    messages_before bigint NOT NULL,
    bytes_before    bigint NOT NULL,
    -- Every message up to here has been sent, filtered out or dropped.
    position        bigint NOT NULL,
    sent            bigint NOT NULL DEFAULT 0,
    sent_bytes      bigint NOT NULL DEFAULT 0,
    dropped         bigint NOT NULL DEFAULT 0
);
CREATE INDEX producer_jobs_by_type ON producer_jobs (type_id);

-- Stored once, however many jobs read it.
CREATE TABLE producer_batches (
    type_id     text COLLATE "C",
    end_message bigint,
    end_byte    bigint NOT NULL,
    stored_at   timestamptz NOT NULL DEFAULT now(),
    -- A JSON array, as an LZ4 block after its length.
    body        bytea NOT NULL,
    PRIMARY KEY (type_id, end_message)
);
ALTER TABLE producer_batches ALTER body SET STORAGE EXTERNAL;
