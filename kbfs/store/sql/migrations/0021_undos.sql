create type kbfs.undo_reason as enum (
    'edited', 'moved', 'deleted', 'reused', 'clash', 'too-large', 'no-way-back', 'in-the-way',
    'replaced', 'not-empty', 'denied');

-- What one undo tried to take back in one base, and what of that it left. It has no path and nobody's
-- words, so it goes with its run, and nothing else needs to erase it.
create table kbfs.undos (
    base_id bigint not null,
    run_id text collate "C" not null,
    undone text collate "C" not null check (undone ~ '^[0-9a-f]{16}$'),
    tried uuid[],  -- null for all that the undone run changed
    left_nodes uuid[] not null,
    reasons kbfs.undo_reason[] not null,
    primary key (base_id, run_id),
    foreign key (base_id, run_id) references kbfs.run_bases on delete cascade
);
create index on kbfs.undos (base_id, undone);
