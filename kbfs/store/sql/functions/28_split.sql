-- `kbfs base split`, which moves a folder to a new base with its history.
--
-- The folder becomes the new base's root. Nodes keep their ids, and rows of history their revisions
-- and runs. What is in the folder now, live or in the trash, goes with all its history. What has left
-- the folder stays, and its history is cut there: the new base has what came before, and then has it
-- in the trash. In the old base, one nameless row for each node tells runs and copies that it is gone.
--
-- The functions here share p_from, the old base; p_to, the new one; and p_tops, the folder with any
-- deleted ones that had its path.

-- Whether a node was below one of the tops at a revision.
create or replace function kbfs.was_inside(p_base bigint, p_tops uuid[], p_node uuid, p_revision bigint)
returns boolean language sql stable as $$
    with recursive up as (
        select parent from kbfs.as_of(p_base, p_node, p_revision)
        union select h.parent from up, kbfs.as_of(p_base, up.parent, p_revision) h)
    select exists (select from up where parent = any(p_tops))
$$;

-- Each node whose history goes, up to the revision `stays_from`, or all of it if that is null. One
-- that has left the folder has the revision at which it last did in `left_at`.
create or replace function kbfs.splitting(p_from bigint, p_tops uuid[])
returns table (node uuid, left_at bigint, stays_from bigint) language sql stable as $$
    with recursive inside as (
        select unnest(p_tops) as id
        union select n.id from inside i join kbfs.nodes n on n.base_id = p_from and n.parent = i.id
    ), placed as materialized (
        select node, kind, revision, parent,
               lag(parent) over (partition by node order by revision) as before
        from kbfs.history where base_id = p_from and action <> 'erase'
    ), ever as (
        select unnest(p_tops) as id
        union select p.node from ever e join placed p on p.parent = e.id
    ), outside as (
        select id from ever except select id from inside
    ), exits as materialized (
        select node, kind, revision from placed
        where before <> parent and node in (select id from ever)
          and kbfs.was_inside(p_from, p_tops, node, revision - 1)
          and not kbfs.was_inside(p_from, p_tops, node, revision)
    ), leavers as (
        select id, max(revision) as left_at from (
            select o.id, e.revision from outside o join exits e on e.node = o.id
            union all
            -- A folder takes all that is in it along.
            select o.id, e.revision
            from outside o, (select distinct revision from exits where kind = 'folder') e
            where kbfs.was_inside(p_from, p_tops, o.id, e.revision - 1)
              and not kbfs.was_inside(p_from, p_tops, o.id, e.revision)) each_time
        group by id)
    select id, null::bigint, null::bigint from inside
    union all
    -- What was in the trash when its folder left has not been outside, unless it was restored since.
    select id, left_at, case
        when (select action <> 'delete' from kbfs.as_of(p_from, id, left_at)) then left_at
        else (select min(revision) from kbfs.history
              where base_id = p_from and node = leavers.id and revision > left_at) end
    from leavers
$$;

-- Moves the nodes and their history. The new base has its root already.
create or replace function kbfs.split_history(p_from kbfs.bases, p_to kbfs.bases, p_tops uuid[], p_run text)
returns void language plpgsql as $$
declare
    v_at constant timestamptz := clock_timestamp();
begin
    with part as materialized (select * from kbfs.splitting(p_from.id, p_tops)
    ), gone as (
        delete from kbfs.history h using part p
        where h.base_id = p_from.id and h.node = p.node and (h.revision >= p.stays_from) is not true
        returning h.*
    ), border as materialized (
        -- The state in which each node that stays was first outside, and in which it was last inside.
        select p.*, first, last, (select h from kbfs.history h
                                  where base_id = p_from.id and revision = p.left_at limit 1) as leaving
        from part p, kbfs.as_of(p_from.id, p.node, p.stays_from) first,
             kbfs.as_of(p_from.id, p.node, p.stays_from - 1) last
    ), begun as (
        insert into kbfs.history
        select (jsonb_populate_record(first, jsonb_build_object(
            'revision', stays_from, 'action', 'create', 'wrote', (first).kind <> 'folder',
            'old_parent', null, 'old_name', null, 'old_placed', null, 'handle', null)
            || case when (first).revision = stays_from then '{}' else
                   jsonb_build_object('at', (leaving).at, 'run_id', (leaving).run_id) end)).*
        from border
        on conflict (base_id, revision, node) do update set
            action = 'create', wrote = excluded.wrote, old_parent = null, old_name = null, old_placed = null
    ), kept as (
        update kbfs.nodes n set revision = greatest(n.revision, b.stays_from),
            written = case when n.kind = 'folder' then n.written else greatest(n.written, b.stays_from) end
        from border b where (n.base_id, n.id) = (p_from.id, b.node)
    ), removed as (
        delete from kbfs.nodes n using part p
        where (n.base_id, n.id) = (p_from.id, p.node) and p.stays_from is null returning n.*
    ), erased as (
        insert into kbfs.history (base_id, revision, node, at, run_id, action, wrote, parent, name, kind,
                                  version, size, mode, mtime)
        select p_from.id, p_to.revision, id, v_at, p_run, 'erase', false, p_from.root, '', kind, 0, 0, 0, 0
        from removed
    ), carried as materialized (
        select g.*, g.parent in (select node from part) as is_inside from (
            select * from gone
            union all
            select (jsonb_populate_record(last, jsonb_build_object(
                'revision', left_at, 'at', (leaving).at, 'run_id', (leaving).run_id, 'action', 'delete',
                'wrote', false, 'handle', null, 'old_parent', (last).parent, 'old_name', (last).name,
                'old_placed', (last).revision))).*
            from border where (last).action <> 'delete') g
        where g.node <> all(p_tops)
    ), shared as (
        select name from carried where parent = any(p_tops) or not is_inside
        group by name having count(distinct node) > 1
    ), written as (
        -- What was then outside the folder is shown in the root, under a name that nothing else had.
        insert into kbfs.history (
            base_id, revision, node, at, run_id, action, wrote, handle, kind, version, size, content,
            mode, mtime, old_placed, old_name, old_parent, parent, name)
        select p_to.id, revision, node, at, run_id, action, wrote, handle, kind, version, size, content,
               mode, mtime, old_placed, old_name,
               case when old_parent <> all(p_tops) and old_parent in (select node from part) then old_parent
                    when old_parent is not null then p_to.root end,
               case when is_inside and parent <> all(p_tops) then parent else p_to.root end,
               case when is_inside or name not in (select name from shared) then name
                    else right(node::text, 8) || '-' || right(name, 60) end
        from carried returning *)
    insert into kbfs.nodes (base_id, id, parent, name, kind, live, version, size, content, mode, mtime,
                            revision, written, written_by, placed, placed_by)
    select distinct on (h.node) p_to.id, h.node, h.parent, h.name, h.kind,
           nullif(h.action <> 'delete', false), h.version, h.size, h.content, h.mode, h.mtime, h.revision,
           coalesce(r.written, 0), r.written_by, coalesce(r.placed, h.revision),
           case when r.id is null then h.run_id else r.placed_by end
    from written h left join removed r on r.id = h.node order by h.node, h.revision desc;
end $$;

-- After kbfs.split_history: whether a node is now only in the new base.
create or replace function kbfs.has_gone(p_from bigint, p_to bigint, p_tops uuid[], p_node uuid)
returns boolean language sql stable as $$
    select coalesce(p_node = any(p_tops), false)
        or exists (select from kbfs.node(p_to, p_node)) and not exists (select from kbfs.node(p_from, p_node))
$$;

-- A path as the new base has it. Of one from outside the folder, only the last name is left.
create or replace function kbfs.carried_path(p_path text, p_paths text[]) returns text
language sql immutable as $$
    select coalesce(kbfs.path_within(p_path, p_paths), substring(p_path from '[^/]*$'))
$$;

-- Each journal entry and proposed change, with whether it is about the folder, and whether it is a move
-- across its border, which neither base could make. A journal entry has no proposal.
create or replace function kbfs.split_changes(p_from bigint, p_to bigint, p_tops uuid[])
returns table (run_id text, proposal bigint, node uuid, goes boolean, crosses boolean)
language sql stable as $$
    with recursive change as (
        select run_id::text, null::bigint as proposal, node, (entry -> 'origin' ->> 0)::uuid as origin,
               (entry -> 'target' ->> 0)::uuid as target, (entry ->> 'basis')::bigint as basis,
               entry ? 'origin' and entry ? 'target' as moves,
               not exists (select from kbfs.holds h where (h.base_id, h.run_id, h.state) = (p_from, j.run_id, 'open'))
               and (select state = 'finished' from kbfs.runs where id = j.run_id) as is_closed
        from kbfs.journal j where base_id = p_from
        union all
        select run_id, proposal, node, origin_parent, parent, basis,
               coalesce((origin_parent, origin_name) <> (parent, name), false),
               exists (select from kbfs.proposals x
                       where (x.base_id, x.id) = (p_from, p.proposal) and state <> 'open')
        from kbfs.proposed p where base_id = p_from
    ), inside as (
        select id from change, unnest(array[node, origin, target]) as id
        where kbfs.has_gone(p_from, p_to, p_tops, id)
        union
        select c.node from inside i join change c on c.target = i.id and c.origin is null)
    select run_id, proposal, node, goes,
           case when moves then (target in (select id from inside)) <> goes
                else not goes and coalesce(origin in (select id from inside), false) end
    from change, lateral (
        -- A decided change to a node that has since left the folder is a part of its past there.
        select node in (select id from inside) or is_closed and exists (
            select from kbfs.node(p_to, change.node) n where n.revision > basis) as goes) g
$$;

-- Moves the proposals, holds and journals, or those parts of them that are about the folder. What a
-- live run has not handed in yet is proposed or held as that of an interrupted one is.
create or replace function kbfs.split_decisions(
    p_from bigint, p_to kbfs.bases, p_tops uuid[], p_paths text[]) returns void
language plpgsql as $$
declare
    v record;
    v_id bigint;
    v_changes constant jsonb := (
        select jsonb_agg(c) from kbfs.split_changes(p_from, p_to.id, p_tops) c where goes or crosses);
begin
    for v in
        select c.run_id, c.proposal, coalesce(array_agg(node) filter (where goes), '{}') as going,
               coalesce(array_agg(node) filter (where crosses), '{}') as crossing,
               (select id from kbfs.holds h where c.proposal is null
                  and (h.base_id, h.run_id, h.state) = (p_from, c.run_id, 'open')) as hold,
               exists (select from kbfs.proposals p
                       where (p.base_id, p.id, p.state) = (p_from, c.proposal, 'open')) as is_open
        from jsonb_to_recordset(v_changes)
             as c(run_id text, proposal bigint, node uuid, goes boolean, crosses boolean)
        group by 1, 2 order by 2, 1
    loop
        if (v.is_open or v.hold is not null) and (v.crossing <> '{}' or v.going && p_tops) then
            raise '% moves something into or out of that folder, or changes the folder itself; decide it first.',
                coalesce('Hold ' || v.hold, 'Proposal ' || v.proposal) using errcode = 'KB005';
        elsif v.proposal is null then
            with gone as (
                delete from kbfs.journal where (base_id, run_id) = (p_from, v.run_id)
                  and node = any(v.going || v.crossing) returning node, entry)
            insert into kbfs.journal
            select p_to.id, v.run_id, node, entry || jsonb_strip_nulls(jsonb_build_object(
                'path', kbfs.carried_path(entry ->> 'path', p_paths),
                'target_path', kbfs.carried_path(entry ->> 'target_path', p_paths)))
            from gone where node <> all(v.crossing || p_tops) and (
                v.hold is not null or (select state <> 'finished' from kbfs.runs where id = v.run_id));
            perform kbfs.open_hold(p_to.id, v.run_id, coalesce(
                (select reason from kbfs.holds where (base_id, id) = (p_from, v.hold)), 'interrupted'));
            update kbfs.holds h set (deletions, entries) = (
                select count(*) filter (where not entry ? 'target' and entry ->> 'kind' <> 'folder'), count(*)
                from kbfs.journal where (base_id, run_id) = (p_from, v.run_id))
            where (base_id, id) = (p_from, v.hold);
            update kbfs.holds set state = 'superseded', closed_at = now()
            where (base_id, id) = (p_from, v.hold) and entries = 0;
            continue;
        end if;
        -- A move across the border is given up, and an edit that came with it stays with the document.
        update kbfs.proposed p
        set (origin_parent, origin_name, parent, name, path, target_path) = (
            select n.parent, n.name, case when p.parent is not null then n.parent end,
                   case when p.parent is not null then n.name end, kbfs.path_of(n.base_id, n.id), null
            from kbfs.node(case when p.node = any(v.going) then p_to.id else p_from end, p.node) n)
        where (base_id, run_id, proposal) = (p_from, v.run_id, v.proposal) and node = any(v.crossing)
          and node <> all(p_tops) and (node = any(v.going) or exists (select from kbfs.node(p_from, p.node)));
        update kbfs.proposed
        set base_id = p_to.id, path = kbfs.carried_path(path, p_paths),
            target_path = kbfs.carried_path(target_path, p_paths)
        where (base_id, run_id, proposal) = (p_from, v.run_id, v.proposal) and node = any(v.going);
        delete from kbfs.proposed where base_id = p_to.id and node = any(p_tops);
        if v.proposal = 0 then
            perform kbfs.seal(p_to.id, v.run_id, true);
            delete from kbfs.staged where (base_id, run_id) = (p_from, v.run_id);  -- its earlier saves
        elsif not exists (select from kbfs.proposed
                          where (base_id, run_id, proposal) = (p_from, v.run_id, v.proposal)) then
            update kbfs.proposals set base_id = p_to.id where (base_id, id) = (p_from, v.proposal);
        elsif v.going <> '{}' then
            v_id := nextval(pg_get_serial_sequence('kbfs.proposals', 'id'));
            insert into kbfs.proposals overriding system value
            select (jsonb_populate_record(p, jsonb_build_object('base_id', p_to.id, 'id', v_id))).*
            from kbfs.proposals p where (base_id, id) = (p_from, v.proposal);
            update kbfs.proposed set proposal = v_id
            where (base_id, run_id, proposal) = (p_to.id, v.run_id, v.proposal);
            update kbfs.proposals p set (changes, left_out, clashed) = (
                select count(*), count(*) filter (where x.left_out), count(*) filter (where x.clashed)
                from kbfs.proposed x
                where (x.base_id, x.run_id, x.proposal) = (p.base_id, p.run_id, p.id))
            where id in (v.proposal, v_id);
        end if;
    end loop;
end $$;

-- Moves the sync's records, so that the folder's own source can be synced to the new base. The old one
-- keeps a digest of that source's path under an impossible one, and no sync brings it back.
create or replace function kbfs.split_tracked(p_from bigint, p_to bigint, p_tops uuid[], p_path text)
returns void language plpgsql as $$
declare
    v_sources constant text[] := array(
        select path from kbfs.tracked where base_id = p_from and node = any(p_tops) union select p_path);
begin
    with gone as (
        delete from kbfs.tracked where base_id = p_from and kbfs.has_gone(p_from, p_to, p_tops, node)
        returning tracked, path, kbfs.path_within(path, v_sources) as within
    ), carried as (
        insert into kbfs.tracked
        select (jsonb_populate_record(tracked, jsonb_build_object('base_id', p_to, 'path', within))).*
        from gone where within is not null
        union all
        select (jsonb_populate_record(t, jsonb_build_object('base_id', p_to))).* from kbfs.tracked t
        where base_id = p_from and starts_with(path, '/') and kind <> 'folder'  -- what was purged
    ), digests as (
        -- As after a purge, so that a file does not come back when the source's folder is renamed.
        insert into kbfs.tracked (base_id, node, version, mode, is_gone, kind, path, content)
        select p_from, id, 0, 0, true, 'document', '/' || id, sha256(content)
        from (select gen_random_uuid() as id, content from (
            select (tracked).content from gone where (tracked).kind = 'document'
            except select content from kbfs.tracked
            where base_id = p_from and not kbfs.has_gone(p_from, p_to, p_tops, node)) own
            where content is not null) each_file)
    insert into kbfs.tracked (base_id, node, version, mode, is_gone, kind, path, content)
    select p_from, id, 0, 0, true, 'folder', '/' || id, sha256(convert_to(path, 'UTF8'))
    from (select path, gen_random_uuid() as id from (
        select unnest(v_sources) union select path from gone where within is null) s(path)) source;
end $$;

-- Gives the new base the content that it now refers to, with the texts of that.
create or replace function kbfs.split_content(p_from bigint, p_to bigint) returns void
language sql as $$
    with recursive wanted as (
        select kbfs.needed(p_to, 0) as hash
        union
        select part from wanted w, kbfs.needed_by(p_from, w.hash) as part
    ), texts as (
        insert into kbfs.texts (base_id, revision, size, is_markup, content, text, parts, cause)
        select p_to, t.revision, t.size, t.is_markup, t.content, t.text, t.parts, t.cause
        from wanted w, kbfs.text_of(p_from, w.hash) t)
    insert into kbfs.blobs (base_id, size, depth, hash, parts, data)
    select p_to, size, depth, hash, parts, data from kbfs.blobs
    where base_id = p_from and hash in (select hash from wanted)
$$;

-- Makes the runs that worked in the folder runs of the new base too, with the records of their undos.
create or replace function kbfs.split_runs(p_from bigint, p_to bigint, p_run text) returns void
language sql as $$
    -- blame goes by a confirmed hold, to tell whose changes those were.
    insert into kbfs.holds (base_id, run_id, reason, state, deletions, entries, decided_by, at, closed_at)
    select p_to, run_id, reason, state, 0, 0, decided_by, at, closed_at from kbfs.holds h
    where base_id = p_from and state = 'confirmed' and exists (
        select from kbfs.history where base_id = p_to and run_id = h.decided_by and wrote);
    with recursive carried as (
        select * from (
            select p_run collate "C" as id
            union select run_id from kbfs.history where base_id = p_to
            union select unnest(array[run_id, resolved_by]) from kbfs.conflicts where base_id = p_to
            union select run_id from kbfs.holds where base_id = p_to
            union select run_id from kbfs.proposals where base_id = p_to) named
        union
        select u.run_id from carried c join kbfs.undos u on (u.base_id, u.undone) = (p_from, c.id))
    insert into kbfs.run_bases (base_id, run_id, start_revision, read_only, review, reconciled, is_carried)
    select p_to, run_id, start_revision, true, review, true, true from kbfs.run_bases
    where base_id = p_from and run_id in (select id from carried);
    insert into kbfs.undos (base_id, run_id, undone, tried, left_nodes, reasons)
    select p_to, run_id, undone, tried, left_nodes, reasons from kbfs.undos
    where base_id = p_from and run_id in (select run_id from kbfs.run_bases where base_id = p_to)
$$;

-- Moves the folder p_names to a new base, whole or not at all, and gives a Split of model/redaction.py.
create or replace function kbfs.split(p_base bigint, p_run text, p_names jsonb, p_name text)
returns json language plpgsql set jit = off as $$
declare
    v_path constant text := array_to_string(array(select jsonb_array_elements_text(p_names)), '/');
    v_run constant kbfs.runs := kbfs.require_run(p_run);
    v_from kbfs.bases;
    v_to kbfs.bases;
    v_folder kbfs.nodes;
    v_tops uuid[];
    v_paths text[];  -- that the folder has ever had
    v_scoped text[];
begin
    if not kbfs.sees_all() then
        raise 'Only the store''s owner can make a base; ask them.' using errcode = 'KB002';
    end if;
    v_from := kbfs.lock_whole(p_base);
    select array_agg((node).id order by (node).live nulls last, (node).revision desc) into v_tops
    from kbfs.ever_at(p_base, p_names) where path = v_path and (node).kind = 'folder' and depth > 0;
    select * into v_folder from kbfs.node(p_base, v_tops[1]);
    if not found then
        raise 'There is no folder %/%; give one that `kbfs ls` or `kbfs trash` has.', v_from.name, v_path
            using errcode = 'KB005';
    elsif exists (select from kbfs.bases where name = p_name) then
        raise 'A base "%" exists already; choose another name.', p_name using errcode = 'KB005';
    end if;
    v_paths := array(
        select v_path union select rtrim(kbfs_api.paths(p_base, (
            select jsonb_agg(jsonb_build_array(top, revision - 1)) from unnest(v_tops) as top, (
                select distinct revision from kbfs.history where base_id = p_base and kind = 'folder'
                  and action = 'change' and old_parent is not null) moves)), '/'));

    insert into kbfs.bases overriding system value
    select (jsonb_populate_record(v_from, jsonb_build_object(
        'id', nextval(pg_get_serial_sequence('kbfs.bases', 'id')), 'name', p_name, 'root', v_folder.id,
        'revision', v_from.revision + 1, 'created_at', now()))).*
    returning * into v_to;
    insert into kbfs.nodes (base_id, id, name, kind, live, version, size, mode, mtime, revision, written, placed)
    values (v_to.id, v_to.root, '', 'folder', true, 0, 0, v_folder.mode, v_folder.mtime, 0, 0, 0);
    perform kbfs.add_event('base.created', v_run.author, v_to.id, '{}');
    perform kbfs.renew_snapshots(p_base, array(select node from kbfs.splitting(p_base, v_tops)))
    where kbfs.has_snapshot(p_base, 0, null);
    perform kbfs.split_history(v_from, v_to, v_tops, p_run);

    perform kbfs.end_conversations(array(
        select distinct m.run_id from kbfs.run_bases p join kbfs.memories m using (run_id),
             regexp_matches(encode(m.value, 'escape'), '[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}', 'g') id
        where p.base_id = p_base and kbfs.has_gone(p_base, v_to.id, v_tops, id[1]::uuid)));
    perform kbfs.split_decisions(p_base, v_to, v_tops, v_paths);
    update kbfs.conflicts c
    set base_id = v_to.id, path = kbfs.carried_path(path, v_paths), target = kbfs.carried_path(target, v_paths)
    where base_id = p_base and (
        kbfs.has_gone(p_base, v_to.id, v_tops, node)
        or c.at <= (select h.at from kbfs.as_of(v_to.id, c.node, v_to.revision) h)
        -- Another folder may have one of the earlier paths now.
        or coalesce(kbfs.path_within(path, case when node is null then v_paths else array[v_path] end),
                    kbfs.path_within(target, v_paths)) is not null);
    perform kbfs.split_tracked(p_base, v_to.id, v_tops, v_path);
    perform kbfs.split_content(p_base, v_to.id);
    perform kbfs.split_runs(p_base, v_to.id, p_run);
    -- The answer to a run's last commit has the names that it wrote.
    update kbfs.run_bases set outcome = jsonb_set(outcome::jsonb, '{nodes}', (
        select jsonb_agg(case when kbfs.has_gone(p_base, v_to.id, v_tops, (node ->> 'id')::uuid)
                              then to_jsonb(kbfs.fields(null, (node ->> 'id')::uuid)) else node end)
        from jsonb_array_elements(outcome::jsonb -> 'nodes') as node))
    where base_id = p_base and json_typeof(outcome -> 'nodes') = 'array';
    v_scoped := array(
        select a.name from kbfs.links l join kbfs.agents a on a.id = l.agent_id
        where base_id = p_base and exists (
            select from unnest(scopes) as scope where kbfs.has_gone(p_base, v_to.id, v_tops, scope))
        order by 1);

    update kbfs.bases b set revision = v_to.revision, (documents, size) = (
        select count(*) filter (where kind <> 'folder'), sum(size) from kbfs.nodes
        where base_id = b.id and live)
    where id in (p_base, v_to.id);
    insert into kbfs.index_choices select v_to.id, is_wanted from kbfs.index_choices where base_id = p_base;
    perform kbfs.start_index(v_to.id) from kbfs.indexes where base_id = p_base;
    delete from kbfs.textless t where base_id = p_base and not exists (select from kbfs.node(p_base, t.node));
    delete from kbfs.staged where base_id = p_base
      and hash in (select hash from kbfs.blobs where base_id = v_to.id);
    perform kbfs.clear_traces(p_base, true);
    perform kbfs.add_revision_event(p_base, v_to.revision, v_run);
    perform kbfs.add_event('base.split', v_run.author, p_base, jsonb_build_object('run', p_run));
    return json_build_object(
        'base', p_name, 'run', p_run, 'scoped_agents', v_scoped,
        'documents', (select documents from kbfs.bases where id = v_to.id),
        'trashed', (select count(*) from kbfs.nodes where base_id = v_to.id and live is null and kind <> 'folder'),
        'versions', (select count(*) from kbfs.history where base_id = v_to.id and wrote),
        'conflicts', (select count(*) from kbfs.conflicts where base_id = v_to.id),
        'holds', (select count(*) from kbfs.holds where base_id = v_to.id and state = 'open'),
        'proposals', (select count(*) from kbfs.proposals where base_id = v_to.id),
        'copies', array(select kbfs.sharing(p_base, array(
            select hash from kbfs.blobs b where base_id = v_to.id and parts is null and size > 0
              and exists (select from kbfs.blobs where base_id = p_base and hash = b.hash))) order by 1));
end $$;
