-- One row for each stream with the handler `collect`. The row stays if the stream's definition is removed.
CREATE TABLE collecting_streams (
    stream        text COLLATE "C" PRIMARY KEY,
    -- When the stream first tried to poll. A period in `since` counts back from here.
    began_at      timestamptz NOT NULL DEFAULT now(),
    -- The folder whose old files have been noted in `collected_files`.
    location      text,
    -- The node that polls, and when another may take over.
    node          bigint NOT NULL,
    held_until    timestamptz NOT NULL,
    -- The end of the last poll without a problem.
    last_success  timestamptz,
    -- Both are set while the polls fail.
    failing_since timestamptz,
    error         text
);

-- One row for each name that a stream has met. Retention leaves these, since the partner's file may stay for ever.
CREATE TABLE collected_files (
    stream         text COLLATE "C" NOT NULL,
    name           text COLLATE "C" NOT NULL,
    -- The file as the server listed it. NULL if that is not known.
    size           bigint,
    modified       timestamptz,
    -- How many tasks the name has made. It is 0 for a file that was too old when the stream began.
    tasks          integer NOT NULL,
    -- That of the last task. It holds a hash of the content.
    correlation_id text,
    PRIMARY KEY (stream, name)
);
