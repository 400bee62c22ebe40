-- A row of the history, with the node's row before it.
create type kbfs.event_fields as (
    revision bigint, at timestamptz, run text, author text, action text, wrote boolean,
    node text, parent text, name text, kind text, version integer, size bigint,
    content text, mode integer, mtime bigint,
    was_parent text, was_name text, was_kind text, was_version integer, was_size bigint,
    was_content text, was_mode integer, was_mtime bigint, was_live boolean, was_by text);

-- An undo's label names the run that it takes back.
create index on kbfs.runs (label) where label like 'undo %';

update kbfs.migrations set oldest_client = 1 where version = 9;
