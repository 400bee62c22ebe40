-- Reading a base's tree of nodes (folders, documents and symlinks), and what has changed in it.
--
-- Here and in the other files, `lateral (… offset 0)` forces a join to probe an index for each row.
-- Statistics lag behind a large import, and a plan that scans the base instead costs seconds.

-- A node as clients get it. If an outer join found no node, the result has only p_id, which clients
-- read as an erased node.
create or replace function kbfs.fields(n kbfs.nodes, p_id uuid) returns kbfs.node_fields
language sql stable as $$
    select row(p_id, n.parent, n.name, n.kind, n.version, n.size, encode(n.content, 'hex'), n.mode,
               n.mtime, n.live is true, n.revision, n.written, n.placed, n.placed_by, n.maker,
               n.rewritten)::kbfs.node_fields
$$;

-- A node by its id. The `between` and the order force the primary key: if most bases are empty, the
-- planner thinks any index that starts with the base is as good.
create or replace function kbfs.node(p_base bigint, p_id uuid) returns setof kbfs.nodes
language sql stable as $$
    select * from kbfs.nodes where base_id = p_base and id between p_id and p_id order by id limit 1
$$;

create or replace function kbfs.children(p_base bigint, p_folder uuid) returns setof kbfs.nodes
language sql stable as $$
    select * from kbfs.nodes where base_id = p_base and parent = p_folder and live offset 0
$$;

create or replace function kbfs.child(p_base bigint, p_folder uuid, p_name text) returns setof kbfs.nodes
language sql stable as $$
    select * from kbfs.nodes
    where base_id = p_base and parent = p_folder and live and name = p_name offset 0
$$;

create or replace function kbfs.path_of(p_base bigint, p_id uuid) returns text language sql stable as $$
    with recursive up as (
        select parent, name, 0 as depth from kbfs.node(p_base, p_id)
        union all
        select n.parent, n.name, up.depth + 1 from up, kbfs.node(p_base, up.parent) n
    ) cycle parent set looped using trail
    select string_agg(name, '/' order by depth desc) from up where parent is not null
$$;

create or replace function kbfs_api.node_at(p_base bigint, p_folder uuid, p_name text)
returns setof kbfs.node_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query select (kbfs.fields(n, n.id)).* from kbfs.child_seen(p_base, v_at, p_folder, p_name) n;
end $$;

create or replace function kbfs_api.nodes_in(p_base bigint, p_folder uuid)
returns setof kbfs.node_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query select (kbfs.fields(n, n.id)).* from kbfs.children_seen(p_base, v_at, p_folder) n;
end $$;

-- A folder's children if there are at most p_most, or else only the child with this name. There is
-- always a row, whose `is_all` says which.
create or replace function kbfs_api.nodes_near(p_base bigint, p_folder uuid, p_name text, p_most bigint)
returns table (is_all boolean, node kbfs.node_fields) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    is_all := not exists (select from kbfs.children_seen(p_base, v_at, p_folder) offset p_most);
    if is_all then
        return query select true, kbfs.fields(n, n.id) from kbfs.children_seen(p_base, v_at, p_folder) n;
    else
        return query select false, kbfs.fields(n, n.id) from kbfs.child_seen(p_base, v_at, p_folder, p_name) n;
    end if;
    if not found then
        return next;
    end if;
end $$;

-- Everything below a folder, from one snapshot, each folder before what it holds.
create or replace function kbfs_api.nodes_below(p_base bigint, p_folder uuid)
returns table (path text, node kbfs.node_fields) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        with recursive walk as (
            select n.name::text as path, n as node from kbfs.children_seen(p_base, v_at, p_folder) n
            union all
            select w.path || '/' || n.name, n
            from walk w, kbfs.children_seen(p_base, v_at, (w.node).id) n where (w.node).kind = 'folder'
        )
        select w.path, kbfs.fields(w.node, (w.node).id) from walk w order by w.path collate "C";
end $$;

create or replace function kbfs_api.revision(p_base bigint) returns bigint language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return coalesce(v_at, (select revision from kbfs.bases where id = p_base));
end $$;

-- The present state of the nodes that changed after revision p_after and up to p_upto. If p_folders
-- is given, it leaves out changes in other folders.
create or replace function kbfs_api.nodes_changed(
    p_base bigint, p_after bigint, p_upto bigint, p_folders text[], p_limit integer)
returns setof kbfs.node_fields language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select (kbfs.fields(n, h.node)).*
        from (select x.node from kbfs.history x
              where base_id = p_base and revision > p_after and revision <= p_upto
                and (p_folders is null or action = 'erase' or parent is null
                     or parent in (select unnest(p_folders)::uuid)
                     or old_parent in (select unnest(p_folders)::uuid))
              limit p_limit) h
        left join kbfs.node(p_base, h.node) n on true;
end $$;

-- The time at which a revision was made. It identifies the revision, since a store that was restored
-- from a backup uses the same numbers again.
create or replace function kbfs.mark(p_base bigint, p_revision bigint) returns text language sql stable as $$
    select extract(epoch from at)::text from kbfs.history
    where base_id = p_base and revision = p_revision limit 1
$$;

-- The nodes that changed after p_after, and those in p_also. If the history cannot tell which those
-- are, it gives every live node instead. The first row has no node, so that there is always one.
create or replace function kbfs_api.nodes_since(p_base bigint, p_after bigint, p_mark text, p_also jsonb)
returns table (revision bigint, mark text, is_everything boolean, node kbfs.node_fields)
language plpgsql stable as $$
#variable_conflict use_variable
declare
    v_id constant bigint := p_base;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    if v_at is null then
        select b.revision, kbfs.mark(p_base, b.revision),
               p_after is null or p_after not between b.pruned and b.revision
               or kbfs.mark(p_base, p_after) is distinct from p_mark
        into revision, mark, is_everything from kbfs.bases b where b.id = p_base;
    else
        -- A snapshot has a mark of its own, so no change leads to it from elsewhere, or back.
        select s.revision, s.id || ' ' || extract(epoch from s.created_at) into revision, mark
        from kbfs.snapshots s where s.id = v_id;
        is_everything := (p_after, p_mark) is distinct from (revision, mark);
    end if;
    return next;
    if is_everything then
        return query select revision, null, true, kbfs.fields(n, n.id)
                     from kbfs.nodes_seen(p_base, v_at) n where n.live;
    else
        return query
            select revision, null, false, kbfs.fields(n, named.id)
            from (select h.node from kbfs.history h
                  where h.base_id = p_base and h.revision > p_after and v_at is null
                  union select jsonb_array_elements_text(p_also)::uuid) named(id)
            left join kbfs.node_seen(p_base, v_at, named.id) n on true;
    end if;
end $$;

-- Those of some [name, hash] pairs that a document of the base has ever had.
create or replace function kbfs_api.ever_had(p_base bigint, p_pairs jsonb)
returns table (name text, content text) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select (pair ->> 0) collate "C", pair ->> 1 from jsonb_array_elements(p_pairs) as pair
        intersect
        select h.name, encode(h.content, 'hex') from kbfs.history h
        where h.base_id = p_base and (v_at is null or h.revision <= v_at);
end $$;

create or replace function kbfs_api.folders_below(p_base bigint, p_tops jsonb)
returns table (id text, parent text, name text) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query select f.id::text, f.parent::text, f.name
                 from kbfs.folders_below(p_base, v_at, p_tops) f;
end $$;

-- The documents and symlinks in some folders whose names contain p_needle.
create or replace function kbfs_api.nodes_named(p_base bigint, p_folders jsonb, p_needle text)
returns setof kbfs.node_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select (kbfs.fields(n, n.id)).*
        from jsonb_array_elements_text(p_folders) as f(id), kbfs.children_seen(p_base, v_at, f.id::uuid) n
        where n.kind <> 'folder' and strpos(n.name, p_needle collate "C") > 0;
end $$;
