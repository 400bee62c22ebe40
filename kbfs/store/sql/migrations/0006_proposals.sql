-- What a run under review has done, once it has ended, made a checkpoint or been found dead. Its
-- changes never grow after that. If a run that was taken for dead comes back, its proposal closes
-- as `resumed`, and the changes go into a later one.
create table kbfs.proposals (
    base_id bigint not null references kbfs.bases on delete cascade,
    id bigint generated always as identity,
    run_id text collate "C" not null references kbfs.runs,
    agent_id bigint not null references kbfs.agents,
    state text not null default 'open' check (state in ('open', 'approved', 'rejected', 'resumed')),
    interrupted boolean not null,
    changes bigint not null,
    left_out bigint not null default 0,  -- of an approval
    reason text check (length(reason) <= 1000),
    decided_by text collate "C",
    decider text,
    at timestamptz not null default now(),
    closed_at timestamptz,
    primary key (base_id, id)
);
create index on kbfs.proposals (id);
create index on kbfs.proposals (id) where state = 'open';
create index on kbfs.proposals (run_id);
create index on kbfs.proposals (agent_id, id);

-- The net change to each node. A node with no origin is new, and one with no parent is deleted.
create table kbfs.proposed (
    base_id bigint not null references kbfs.bases on delete cascade,
    proposal bigint not null default 0,  -- 0 until there is one
    basis bigint not null,
    mtime bigint,
    node uuid not null,
    origin_parent uuid,
    parent uuid,
    mode integer check (mode between 0 and 1023),
    appends boolean not null,
    left_out boolean not null default false,  -- of the approval
    run_id text collate "C" not null,
    kind kbfs.kind not null,
    origin_name text collate "C",
    name text collate "C",
    -- As the run knew them. An open proposal is shown with paths from the tree itself.
    path text not null,
    target_path text,
    content bytea,
    was bytea,  -- the content that it was made from, or that is deleted
    primary key (base_id, run_id, proposal, node),
    check ((origin_parent is null) = (origin_name is null) and (parent is null) = (name is null)),
    check (octet_length(name) between 1 and 255 and name not in ('.', '..')
           and strpos(name, '/') = 0),
    check (kind <> 'folder' or content is null),
    check (origin_parent is not null
           or num_nonnulls(parent, mode, mtime) = 3 and (kind = 'folder') = (content is null))
);

update kbfs.migrations set oldest_client = 1 where version = 6;
