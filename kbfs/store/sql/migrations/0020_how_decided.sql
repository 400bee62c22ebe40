-- How a conflict was closed. Those that were closed before this migration do not say.
alter table kbfs.conflicts
    add overwrote boolean not null default false,  -- that was its state when it closed
    add kept text,
    -- The document and the version that the decision left.
    add kept_node uuid,
    add kept_version integer;
create index on kbfs.conflicts (base_id, node, id);

-- Of the changes that an approval left out, those that became conflicts.
alter table kbfs.proposals add clashed bigint not null default 0;
alter table kbfs.proposed add clashed boolean not null default false;

-- One run may decide many things.
create index on kbfs.conflicts (resolved_by, closed_at) where resolved_by is not null;
create index on kbfs.holds (decided_by, closed_at) where decided_by is not null;
create index on kbfs.proposals (decided_by, closed_at) where decided_by is not null;

drop function if exists
    kbfs.close_conflict, kbfs.decided, kbfs_api.conflicts, kbfs_api.proposals, kbfs_api.proposed;
