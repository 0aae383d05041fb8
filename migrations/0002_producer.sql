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
