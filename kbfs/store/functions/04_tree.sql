-- Reading the tree. `lateral (… offset 0)` pins each join to an index probe for each row:
-- statistics lag behind a large import, and a plan that scans the base costs seconds.

-- The id is given apart, so that a node which an outer join did not find stands as an erased one.
create or replace function kbfs.fields(n kbfs.nodes, p_id uuid) returns kbfs.node_fields
language sql stable as $$
    select row(p_id, n.parent, n.name, n.kind, n.version, n.size, encode(n.content, 'hex'), n.mode,
               n.mtime, n.live is true, n.revision, n.written, n.placed, n.placed_by, n.maker,
               n.rewritten)::kbfs.node_fields
$$;

-- Where most bases are empty, every index that starts with the base looks as good as the primary
-- key. Only that one has the order which is asked for here.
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

-- Whether a document remains that the run has not deleted, and that is not there only because
-- someone else added or changed it during the run.
create or replace function kbfs.has_survivor(p_part kbfs.run_bases, p_deleting uuid[]) returns boolean
language plpgsql stable as $$
begin
    -- Of any n + 1 documents, one is not among the n to be deleted.
    return exists (
        (select id from kbfs.nodes
         where base_id = p_part.base_id and live and kind = 'document'
           and (p_part.run_id in (written_by, placed_by)
                or greatest(written, placed) <= p_part.start_revision)
         limit cardinality(p_deleting) + 1)
        except select unnest(p_deleting));
end $$;

-- The same, for a run that deletes a document in plain sight. `rm -rf *` leaves what is hidden, so
-- a name that starts with a dot, and all below it, does not count as a document that remains.
create or replace function kbfs.has_visible_survivor(p_part kbfs.run_bases, p_deleting uuid[])
returns boolean language plpgsql stable as $$
begin
    return exists (
        with recursive visible as (
            select root as id from kbfs.bases where id = p_part.base_id
            union all
            select n.id from visible v,
                lateral (select id from kbfs.nodes where base_id = p_part.base_id and parent = v.id
                           and live and kind = 'folder' and name not like '.%' offset 0) n
        )
        (select n.id from visible v, kbfs.children(p_part.base_id, v.id) n
         where n.kind = 'document' and n.name not like '.%'
           and (p_part.run_id in (n.written_by, n.placed_by)
                or greatest(n.written, n.placed) <= p_part.start_revision)
         limit cardinality(p_deleting) + 1)
        except select unnest(p_deleting));
end $$;

-- The folders below those in the array p_tops.
create or replace function kbfs.folders_below(p_base bigint, p_tops jsonb)
returns table (id uuid, parent uuid, name text) language sql stable as $$
    with recursive walk as (
        select top::uuid as id, null::uuid as parent, null::text collate "C" as name
        from jsonb_array_elements_text(p_tops) as top
        union
        select n.id, n.parent, n.name from walk w,
            lateral (select id, parent, name from kbfs.nodes
                     where base_id = p_base and parent = w.id and live and kind = 'folder'
                     offset 0) n
    )
    select * from walk where parent is not null
$$;

create or replace function kbfs_api.node_at(p_base bigint, p_folder uuid, p_name text)
returns setof kbfs.node_fields language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select (kbfs.fields(n, n.id)).* from kbfs.child(p_base, p_folder, p_name) n;
end $$;

create or replace function kbfs_api.nodes_in(p_base bigint, p_folder uuid)
returns setof kbfs.node_fields language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select (kbfs.fields(n, n.id)).* from kbfs.children(p_base, p_folder) n;
end $$;

-- All that a folder holds if that is at most p_most nodes, or else the one with this name. There is
-- always a row, to say which.
create or replace function kbfs_api.nodes_near(p_base bigint, p_folder uuid, p_name text, p_most bigint)
returns table (is_all boolean, node kbfs.node_fields) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    is_all := not exists (select from kbfs.children(p_base, p_folder) offset p_most);
    if is_all then
        return query select true, kbfs.fields(n, n.id) from kbfs.children(p_base, p_folder) n;
    else
        return query select false, kbfs.fields(n, n.id) from kbfs.child(p_base, p_folder, p_name) n;
    end if;
    if not found then
        return next;
    end if;
end $$;

-- Everything below a folder, from one snapshot, each folder before what it holds.
create or replace function kbfs_api.nodes_below(p_base bigint, p_folder uuid)
returns table (path text, node kbfs.node_fields) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        with recursive walk as (
            select n.name::text as path, n as node from kbfs.children(p_base, p_folder) n
            union all
            select w.path || '/' || n.name, n
            from walk w, kbfs.children(p_base, (w.node).id) n where (w.node).kind = 'folder'
        )
        select w.path, kbfs.fields(w.node, (w.node).id) from walk w order by w.path collate "C";
end $$;

create or replace function kbfs_api.revision(p_base bigint) returns bigint language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return (select revision from kbfs.bases where id = p_base);
end $$;

-- The present state of the nodes changed in (p_after, p_upto].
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

-- When a revision was made. A store restored from a backup gives the same number to another.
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
begin
    perform kbfs.require_read(p_base);
    select b.revision, kbfs.mark(p_base, b.revision),
           p_after is null or p_after not between b.pruned and b.revision
           or kbfs.mark(p_base, p_after) is distinct from p_mark
    into revision, mark, is_everything from kbfs.bases b where b.id = p_base;
    return next;
    if is_everything then
        return query select revision, null, true, kbfs.fields(n, n.id) from kbfs.nodes n
                     where n.base_id = p_base and n.live;
    else
        return query
            select revision, null, false, kbfs.fields(n, named.id)
            from (select h.node from kbfs.history h where h.base_id = p_base and h.revision > p_after
                  union select jsonb_array_elements_text(p_also)::uuid) named(id)
            left join kbfs.node(p_base, named.id) n on true;
    end if;
end $$;

create or replace function kbfs_api.ever_had(p_base bigint, p_pairs jsonb)
returns table (name text, content text) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select (pair ->> 0) collate "C", pair ->> 1 from jsonb_array_elements(p_pairs) as pair
        intersect
        select h.name, encode(h.content, 'hex') from kbfs.history h where h.base_id = p_base;
end $$;

-- What a plan needs to know, from one snapshot: the nodes asked for, those at the places asked
-- for, the folders below those `moving`, all their ancestors, and what listing safety weighs.
create or replace function kbfs_api.survey(p_run text, p_base bigint, p_ask jsonb) returns json
language plpgsql stable as $$
declare
    v_part kbfs.run_bases;
    v_deleting uuid[];
    v_nodes json;
    v_departures json;
    v_is_calm boolean;
    v_children json;
    v_safety json;
begin
    perform kbfs.require_read(p_base);
    perform kbfs.require_client(client) from kbfs.runs where id = p_run;
    if p_run is null then
        -- With no run, nothing counts as changed during it.
        select id, revision, 0, false, false
        into v_part.base_id, v_part.start_revision, v_part.deleted, v_part.lost_lease, v_part.has_gap
        from kbfs.bases where id = p_base;
    elsif p_ask ?| array['vacated', 'deleting'] then
        perform kbfs.require_run(p_run);
        select * into v_part from kbfs.run_bases where base_id = p_base and run_id = p_run;
    end if;
    with recursive seen as (
        select n.* from jsonb_array_elements_text(p_ask -> 'nodes') as wanted,
                        kbfs.node(p_base, wanted::uuid) n
        union
        select n.* from jsonb_array_elements(p_ask -> 'places') as place,
                        kbfs.child(p_base, (place ->> 0)::uuid, place ->> 1) n
        union
        select n.* from kbfs.folders_below(p_base, p_ask -> 'moving') f, kbfs.node(p_base, f.id) n
        where p_ask ? 'moving'
    ), above as (
        select parent as id from seen
        union
        select n.parent from above, kbfs.node(p_base, above.id) n
    )
    select coalesce(json_agg(node), '[]') into v_nodes from (
        select kbfs.fields(seen::kbfs.nodes, seen.id) as node from seen
        union all
        select kbfs.fields(n, n.id) from above, kbfs.node(p_base, above.id) n
    ) everything;
    if p_ask ? 'vacated' then
        select json_agg(json_build_object('node', node, 'arrived', old_placed, 'left', revision))
        into v_departures from kbfs.history
        where base_id = p_base and old_parent = (p_ask -> 'vacated' ->> 0)::uuid
          and old_name = p_ask -> 'vacated' ->> 1 and revision > v_part.start_revision
          and run_id <> p_run and kind <> 'folder';
        -- A folder with a long history is taken to have departures, as finding out would be slow.
        select count(*) < 200 and bool_or(revision > v_part.start_revision and run_id <> p_run)
               is not true
        into v_is_calm
        from (select revision, run_id from kbfs.history
              where base_id = p_base and old_parent = (p_ask -> 'vacated' ->> 0)::uuid limit 200) h;
    end if;
    if p_ask ? 'folders' then
        select json_object_agg(f, (select count(*) from kbfs.children(p_base, f::uuid)))
        into v_children from jsonb_array_elements_text(p_ask -> 'folders') as f;
    end if;
    if p_ask ? 'deleting' then
        v_deleting := array(select jsonb_array_elements_text(p_ask -> 'deleting')::uuid);
        select json_build_object(
            'has_survivor', case when v_deleting = '{}' then true
                                 when p_ask ? 'in_sight'
                                     then kbfs.has_visible_survivor(v_part, v_deleting)
                                 else kbfs.has_survivor(v_part, v_deleting) end,
            'documents', documents, 'deleted', v_part.deleted,
            'max_delete', max_delete, 'max_delete_is_percent', max_delete_is_percent,
            'lost_lease', v_part.lost_lease, 'has_gap', v_part.has_gap)
        into v_safety from kbfs.bases where id = p_base;
    end if;
    return json_build_object('nodes', v_nodes, 'departures', v_departures, 'is_calm', v_is_calm,
                             'children', v_children, 'safety', v_safety);
end $$;

create or replace function kbfs_api.versions(p_base bigint, p_node uuid)
returns table (version integer, size bigint, content text, author text, run text,
               at timestamptz, handle bigint)
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select h.version, h.size, encode(h.content, 'hex'),
               (select r.author from kbfs.runs r where r.id = h.run_id), h.run_id::text, h.at, h.handle
        from kbfs.history h where h.base_id = p_base and h.node = p_node and h.wrote
        order by h.revision;
end $$;

-- The last few versions of a document, the newest first.
create or replace function kbfs_api.recent_versions(p_base bigint, p_node uuid, p_most integer)
returns table (version integer, size bigint, content text, revision bigint)
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query
        select h.version, h.size, encode(h.content, 'hex'), h.revision
        from kbfs.history h where h.base_id = p_base and h.node = p_node and h.wrote
        order by h.revision desc limit p_most;
end $$;

-- A node's row in the history as it stood at a revision.
create or replace function kbfs.as_of(p_base bigint, p_node uuid, p_revision bigint)
returns setof kbfs.history language sql stable as $$
    select * from kbfs.history where base_id = p_base and node = p_node and revision <= p_revision
    order by revision desc limit 1
$$;

create or replace function kbfs_api.content_at(p_base bigint, p_node uuid, p_revision bigint)
returns table (hash text, size bigint) language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select encode(h.content, 'hex'), h.size
                 from kbfs.as_of(p_base, p_node, p_revision) h;
end $$;
