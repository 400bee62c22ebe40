-- The survey: one snapshot of the nodes and counts from which a client plans a commit.

-- Listing safety's question: would a document remain after deleting p_deleting? One that someone else
-- added or changed during the run does not count.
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

-- The same, but nothing hidden or in a hidden folder counts either, as `rm -rf *` leaves that.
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

-- Gives the nodes that p_ask names in `nodes` and `places`, with their ancestors. Its other keys are:
--   moving    folders whose subfolders are wanted too
--   folders   folders whose children are to be counted
--   vacated   a place, to learn which documents other runs have moved or deleted from it
--   deleting  documents that the run means to delete, to learn what listing safety needs
create or replace function kbfs_api.survey(p_run text, p_base bigint, p_ask jsonb) returns json
language plpgsql stable as $$
declare
    v_part kbfs.run_bases;
    v_deleting uuid[];
    v_below uuid[];
    v_nodes json;
    v_departures json;
    v_is_calm boolean;
    v_children json;
    v_safety json;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    if v_at is not null then  -- the rest is for planning a commit
        p_ask := p_ask - array['vacated', 'deleting'];
    end if;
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
    -- Postgres builds the hash table of a `union` for as many rows as it expects, before it has seen
    -- one. It expects millions from a walk that starts at another's rows, but few from an array.
    if p_ask ? 'moving' then
        v_below := array(select id from kbfs.folders_below(p_base, v_at, p_ask -> 'moving'));
    end if;
    with recursive seen as (
        select n.* from unnest(array(select jsonb_array_elements_text(p_ask -> 'nodes')::uuid)
                               || v_below) as wanted,
                        kbfs.node_seen(p_base, v_at, wanted) n
        union
        select n.* from jsonb_array_elements(p_ask -> 'places') as place,
                        kbfs.child_seen(p_base, v_at, (place ->> 0)::uuid, place ->> 1) n
    ), above as (
        select unnest(array(select parent from seen)) as id
        union
        select n.parent from above, kbfs.node_seen(p_base, v_at, above.id) n
    )
    select coalesce(json_agg(node), '[]') into v_nodes from (
        select kbfs.fields(seen::kbfs.nodes, seen.id) as node from seen
        union all
        select kbfs.fields(n, n.id) from above, kbfs.node_seen(p_base, v_at, above.id) n
    ) everything;
    if p_ask ? 'vacated' then
        select json_agg(json_build_object('node', node, 'arrived', old_placed, 'left', revision))
        into v_departures from kbfs.history
        where base_id = p_base and old_parent = (p_ask -> 'vacated' ->> 0)::uuid
          and old_name = p_ask -> 'vacated' ->> 1 and revision > v_part.start_revision
          and run_id <> p_run and kind <> 'folder';
        -- The folder is calm if no other run took anything from it, so the client need not ask about
        -- its other names. One with a long history is never calm, as finding out would be slow.
        select count(*) < 200 and bool_or(revision > v_part.start_revision and run_id <> p_run)
               is not true
        into v_is_calm
        from (select revision, run_id from kbfs.history
              where base_id = p_base and old_parent = (p_ask -> 'vacated' ->> 0)::uuid limit 200) h;
    end if;
    if p_ask ? 'folders' then
        select json_object_agg(f, (select count(*) from kbfs.children_seen(p_base, v_at, f::uuid)))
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
