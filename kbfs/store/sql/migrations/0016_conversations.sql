-- The person whose conversation a run is. Their roles bound it, as links bound an agent's.
alter table kbfs.runs add person text collate "C";

-- The runs of tools that any replica of the server can go on with. Each call updates its row twice,
-- so nothing that changes then has an index.
create table kbfs.conversations (
    run_id text collate "C" primary key references kbfs.runs on delete cascade,
    rests_after interval not null,
    called_at timestamptz not null default now(),
    forget_at date not null,
    is_closed boolean not null default false,
    -- The turn that is under way, and until when it may go on.
    turn text,
    turn_until timestamptz,
    promise jsonb,
    is_broken boolean not null default false,  -- a turn since the last saved one did not end
    saved_by text  -- the last turn that ended, if the store has changed nothing of the run since
) with (fillfactor = 70);
create index on kbfs.conversations (forget_at);

-- What a conversation remembers between its calls. Only the server reads the values.
create table kbfs.memories (
    run_id text collate "C" not null references kbfs.conversations on delete cascade,
    key bytea not null,
    part text not null,
    value bytea not null,
    primary key (run_id, key)
);
