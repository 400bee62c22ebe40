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

drop function if exists kbfs.close_conflict, kbfs_api.conflicts, kbfs_api.proposals, kbfs_api.proposed;
