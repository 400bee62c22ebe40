-- The tree as a caller sees it: as it is if p_at is null, and otherwise as it was at that revision.
--
-- A node's own row serves unless it has changed since, and then the history has its state. A folder
-- held what it holds now and got by then, and what has left it since and had come by then. Both have
-- an index, so the past costs what the folder costs, however much has happened.

-- A node's last row of history at or before a revision.
create or replace function kbfs.as_of(p_base bigint, p_node uuid, p_revision bigint)
returns setof kbfs.history language sql stable as $$
    select * from kbfs.history where base_id = p_base and node = p_node and revision <= p_revision
    order by revision desc limit 1
$$;

-- A node's row, made from its history. There is none if the node came later.
create or replace function kbfs.from_history(n kbfs.nodes, p_at bigint) returns setof kbfs.nodes
language plpgsql stable rows 1 as $$
declare
    h kbfs.history;
begin
    select * into h from kbfs.as_of(n.base_id, n.id, p_at);
    if found then
        n.parent := h.parent; n.name := h.name; n.kind := h.kind; n.version := h.version;
        n.size := h.size; n.content := h.content; n.mode := h.mode; n.mtime := h.mtime;
    elsif n.parent is null then  -- the history does not have the making of a root
        n.mode := 493;
        n.mtime := (select extract(epoch from created_at) * 1e9 from kbfs.bases where id = n.base_id);
    else
        return;
    end if;
    n.live := nullif(h.action is distinct from 'delete', false);
    n.revision := coalesce(h.revision, 0);
    -- Only a writer asks when a live node took its place, and who made it.
    n.placed := case when n.live then 0 else h.revision end;
    n.placed_by := case when n.live is null then h.run_id end;
    n.maker := null; n.rewritten := false;
    if n.written > p_at and not h.wrote then
        select * into h from kbfs.history
        where base_id = n.base_id and node = n.id and revision <= p_at and wrote
        order by revision desc limit 1;
    end if;
    if n.written > p_at then
        n.written := coalesce(h.revision, 0); n.written_by := h.run_id;
    end if;
    return next n;
end $$;

create or replace function kbfs.state_seen(n kbfs.nodes, p_at bigint) returns setof kbfs.nodes
language sql stable as $$
    select n.* where p_at is null or n.revision between 1 and p_at
    union all
    select * from kbfs.from_history(n, p_at) where p_at is not null and n.revision not between 1 and p_at
$$;

create or replace function kbfs.node_seen(p_base bigint, p_at bigint, p_id uuid)
returns setof kbfs.nodes language sql stable as $$
    select s.* from kbfs.node(p_base, p_id) n, kbfs.state_seen(n, p_at) s offset 0
$$;

-- Every node, with those in the trash.
create or replace function kbfs.nodes_seen(p_base bigint, p_at bigint) returns setof kbfs.nodes
language sql stable as $$
    select * from kbfs.nodes where base_id = p_base and (p_at is null or revision between 1 and p_at)
    union all
    select s.* from kbfs.nodes n, kbfs.from_history(n, p_at) s
    where n.base_id = p_base and p_at is not null and n.revision not between 1 and p_at
$$;

-- The nodes that have changed since a revision, as they were at it.
create or replace function kbfs.changed_since(p_base bigint, p_at bigint) returns setof kbfs.nodes
language sql stable as $$
    select s.* from (select distinct node from kbfs.history
                     where base_id = p_base and revision > p_at) h,
                    kbfs.node_seen(p_base, p_at, h.node) s
$$;

-- What a folder held at a revision, and has lost since.
create or replace function kbfs.departed(p_base bigint, p_at bigint, p_folder uuid)
returns setof kbfs.nodes language sql stable as $$
    select s.* from (select node from kbfs.history
                     where base_id = p_base and old_parent = p_folder
                       and old_placed between 0 and p_at and revision > p_at
                     order by old_placed offset 0) h,
                    kbfs.node_seen(p_base, p_at, h.node) s
$$;

create or replace function kbfs.children_seen(p_base bigint, p_at bigint, p_folder uuid)
returns setof kbfs.nodes language sql stable as $$
    select * from kbfs.children(p_base, p_folder) where p_at is null
    union all
    select s.* from (select n from kbfs.nodes n
                     where base_id = p_base and parent = p_folder and live
                       and placed between 0 and p_at order by placed offset 0) stayed,
                    kbfs.state_seen(stayed.n, p_at) s
    where p_at is not null
    union all
    select * from kbfs.departed(p_base, p_at, p_folder) where p_at is not null
$$;

create or replace function kbfs.subfolders_seen(p_base bigint, p_at bigint, p_folder uuid)
returns setof kbfs.nodes language sql stable as $$
    select s.* from (select n from kbfs.nodes n
                     where base_id = p_base and parent = p_folder and live and kind = 'folder'
                       and (p_at is null or placed <= p_at) offset 0) stayed,
                    kbfs.state_seen(stayed.n, p_at) s
    union all
    select * from kbfs.departed(p_base, p_at, p_folder) where p_at is not null and kind = 'folder'
    offset 0
$$;

-- If what had the name has left it since, it was the first to do so.
create or replace function kbfs.child_seen(p_base bigint, p_at bigint, p_folder uuid, p_name text)
returns setof kbfs.nodes language sql stable as $$
    select s.* from kbfs.child(p_base, p_folder, p_name) n, kbfs.state_seen(n, p_at) s
    where p_at is null or n.placed <= p_at
    union all
    select s.* from (select node, old_placed from kbfs.history
                     where base_id = p_base and old_parent = p_folder and old_name = p_name
                       and revision > p_at order by revision limit 1) h,
                    kbfs.node_seen(p_base, p_at, h.node) s
    where p_at is not null and h.old_placed <= p_at
    offset 0
$$;

-- What was deleted from a folder, and is in the trash.
create or replace function kbfs.trash_seen(p_base bigint, p_at bigint, p_folder uuid)
returns setof kbfs.nodes language sql stable as $$
    select * from kbfs.nodes where base_id = p_base and parent = p_folder and live is null and p_at is null
    union all
    select s.* from kbfs.history h, kbfs.node_seen(p_base, p_at, h.node) s
    where h.base_id = p_base and h.old_parent = p_folder and h.action = 'delete'
      and p_at is not null and h.revision <= p_at and s.revision = h.revision
$$;

create or replace function kbfs.path_seen(p_base bigint, p_at bigint, p_id uuid) returns text
language plpgsql stable as $$
begin
    return (
        with recursive up as (
            select parent, name, 0 as depth from kbfs.node_seen(p_base, p_at, p_id)
            union all
            select n.parent, n.name, up.depth + 1 from up, kbfs.node_seen(p_base, p_at, up.parent) n
        ) cycle parent set looped using trail
        select string_agg(name, '/' order by depth desc) from up where parent is not null);
end $$;

-- The folders below those in the array p_tops.
create or replace function kbfs.folders_below(p_base bigint, p_at bigint, p_tops jsonb)
returns table (id uuid, parent uuid, name text) language sql stable as $$
    with recursive walk as (
        select top::uuid as id, null::uuid as parent, null::text collate "C" as name
        from jsonb_array_elements_text(p_tops) as top
        union
        select n.id, n.parent, n.name from walk w, kbfs.subfolders_seen(p_base, p_at, w.id) n
    )
    select * from walk where parent is not null
$$;

-- The live nodes whose names, in ASCII's lower case, are within a range, in the order of those.
create or replace function kbfs.named_seen(p_base bigint, p_at bigint, p_first text, p_last text)
returns setof kbfs.nodes language sql stable as $$
    (select * from kbfs.nodes
     where base_id = p_base and live and lower(name) between p_first and p_last and p_at is null
     order by lower(name))
    union all
    (select * from (select * from kbfs.nodes where base_id = p_base and revision <= p_at
                    union all select * from kbfs.changed_since(p_base, p_at)) n
     where live and lower(name) between p_first and p_last and p_at is not null
     order by lower(name), id)
$$;
