-- Applying a commit's steps to the tree. The caller holds the base's lock.
--
-- A step creates, changes, deletes, restores or erases one node (model/change.py). It is a
-- compare-and-swap: it names the version, content and place that it expects to find. One statement
-- applies all the steps and writes their history, so two nodes can swap names. Only then is the
-- result checked to be a tree. If a step's expectation or a check fails, the error KB001 rolls the
-- transaction back, and the client surveys and plans again.

-- Erasing leaves no history, so it is only for a run's own temporary files. All their bytes must be
-- kept elsewhere: by another step, in a conflict of the run, or in the history of `kept_in`.
create or replace function kbfs.check_erasures(p_base bigint, p_run text, p_steps jsonb) returns void
language plpgsql as $$
declare
    v record;
begin
    for v in
        select n.*, s.kept_in
        from jsonb_to_recordset(p_steps) as s(node uuid, action text, kept_in uuid),
             kbfs.node(p_base, s.node) n
        where s.action = 'erase'
    loop
        if v.maker = p_run and v.kind <> 'folder' and not v.rewritten then
            continue when v.size = 0;
            continue when exists (
                select from jsonb_to_recordset(p_steps) as s(action text, content text)
                where s.action <> 'erase' and s.content = encode(v.content, 'hex'));
            continue when exists (
                select from kbfs.conflicts
                where run_id = p_run and base_id = p_base and content = v.content);
            continue when not p_steps @> jsonb_build_array(
                    jsonb_build_object('node', v.kept_in, 'action', 'erase'))
                and exists (
                    select from kbfs.history h
                    where h.base_id = p_base and h.node = v.kept_in and h.node <> v.id
                      and case when h.content = v.content then true
                               when h.size <> v.size then false
                               else kbfs.bytes(p_base, h.content) = kbfs.bytes(p_base, v.content) end);
        end if;
        raise 'Only a helper file of this run can be erased.' using errcode = 'KB001';
    end loop;
end $$;

-- A folder in the root has depth 1. Call it only after kbfs.check_tree has ruled out cycles.
create or replace function kbfs.depth_of(p_base bigint, p_folder uuid) returns integer
language plpgsql stable as $$
begin
    return (with recursive up as (
                select parent from kbfs.node(p_base, p_folder)
                union select n.parent from up, kbfs.node(p_base, up.parent) n)
            select count(parent) from up);
end $$;

-- Refuses a revision that nests folders too deep. A folder that was too deep already may stay or move
-- up, so that its base can be repaired.
create or replace function kbfs.check_depth(p_base bigint, p_revision bigint) returns void
language plpgsql as $$
begin
    if exists (
        with recursive down as (
            select h.node, d.depth, h.action = 'change' as has_moved
            from kbfs.history h, kbfs.depth_of(p_base, h.node) as d(depth)
            where h.base_id = p_base and h.revision = p_revision and h.kind = 'folder'
              and (h.action in ('create', 'restore') or h.action = 'change'
                   and h.old_parent is not null and d.depth > kbfs.depth_of(p_base, h.old_parent) + 1)
            union all
            select n.id, down.depth + 1, true from down,
                lateral (select id from kbfs.nodes where base_id = p_base and parent = down.node
                           and live and kind = 'folder' offset 0) n
            where down.has_moved
        )
        select from down where depth > 256
    ) then
        raise 'Folders nest 256 deep at most; shorten the path.' using errcode = 'KB006';
    end if;
end $$;

-- Refuses a revision that puts a node where there is no folder.
create or replace function kbfs.check_parents(p_base bigint, p_revision bigint) returns void
language plpgsql as $$
begin
    if exists (
        select from (select distinct parent from kbfs.history
                     where base_id = p_base and revision = p_revision and parent is not null
                       and action not in ('delete', 'erase')) h
        where not exists (select from kbfs.node(p_base, h.parent) where live and kind = 'folder')
    ) then
        raise 'The folders changed meanwhile.' using errcode = 'KB001';
    end if;
end $$;

-- Refuses a revision that deletes a folder that is not empty, or makes a cycle.
create or replace function kbfs.check_tree(p_base bigint, p_revision bigint) returns void
language plpgsql as $$
begin
    if exists (
        select from kbfs.history h, lateral (select from kbfs.children(p_base, h.node) limit 1) c
        where h.base_id = p_base and h.revision = p_revision and h.action = 'delete'
          and h.kind = 'folder'
    ) or exists (
        with recursive up as (
            select node, parent as above from kbfs.history
            where base_id = p_base and revision = p_revision and kind = 'folder'
              and action <> 'delete'
            union
            select up.node, n.parent from up, kbfs.node(p_base, up.above) n
        )
        select from up where node = above
    ) then
        raise 'The folders changed meanwhile.' using errcode = 'KB001';
    end if;
end $$;

create or replace function kbfs.check_size(p_base kbfs.bases, p_size bigint) returns void
language plpgsql stable as $$
begin
    if p_size > p_base.max_size then
        perform kbfs.fail(
            'KB004', format('A document in this base holds at most %s bytes', p_base.max_size),
            'RAISE_MAX_SIZE');
    end if;
end $$;

-- Applies the steps as revision p_base.revision. It gives the change in the base's documents and
-- bytes, and counts the deleted documents, with those that the run made itself apart.
create or replace function kbfs.apply_steps(
    p_base kbfs.bases, p_run text, p_steps jsonb,
    out added bigint, out grown bigint, out deleted bigint, out deleted_own bigint)
language plpgsql as $$
declare
    v_base constant bigint := p_base.id;
    v_revision constant bigint := p_base.revision;
    v_at constant timestamptz := clock_timestamp();
    v_erases constant boolean := p_steps @> '[{"action": "erase"}]';
    v_sum record;
begin
    if v_erases then
        perform kbfs.check_erasures(v_base, p_run, p_steps);
        p_steps := kbfs.sparing_snapshots(v_base, p_steps);
    end if;
    with fitting as materialized (
        -- The steps whose expectations hold, each with the node's old and new state.
        select s.node, s.action, s.handle, s.append, o as old,
               s.action in ('delete', 'erase') as leaves,
               s.action in ('create', 'restore') as arrives,
               coalesce(s.parent, o.parent) as parent,
               coalesce(s.name, o.name) collate "C" as name,
               coalesce(s.kind, o.kind) as kind,
               coalesce(s.mode, o.mode) as mode,
               coalesce(s.mtime, o.mtime) as mtime,
               case when s.content is null then o.content
                    when s.append then kbfs.extend(v_base, o.content, decode(s.content, 'hex'))
                    else decode(s.content, 'hex') end as content,
               case when s.content is null then coalesce(o.size, 0)
                    else (select size from kbfs.blobs
                          where base_id = v_base and hash = decode(s.content, 'hex'))
                         + case when s.append then o.size else 0 end end as size
        from jsonb_to_recordset(p_steps) as s(
            node uuid, action text, version integer, origin_parent uuid, origin_name text,
            own boolean, parent uuid, name text, kind text, content text, append boolean,
            mode integer, mtime bigint, handle bigint, was text)
        left join kbfs.node(v_base, s.node) o on true
        where case s.action when 'create' then o.id is null and s.parent is not null
                            when 'restore' then o.id is not null and o.live is null
                            else o.live end
          and (s.version is null or s.version = o.version)
          and (s.was is null or decode(s.was, 'hex') = o.content)
          and (s.origin_parent is null or s.origin_parent = o.parent and s.origin_name = o.name)
          and (s.own is not true or o.maker = p_run)
          and (s.kind is null or o.id is null or (s.kind = 'folder') = (o.kind = 'folder'))
          and (s.node <> p_base.root or s.action = 'change' and s.parent is null and s.name is null)
          and (s.action not in ('delete', 'erase') or num_nonnulls(s.parent, s.name, s.content) = 0)
    ), step as materialized (
        select f.*,
               kind <> 'folder' and (kind, content) is distinct from ((old).kind::text, (old).content)
                   as wrote,
               not arrives and (leaves or (parent, name) is distinct from ((old).parent, (old).name))
                   as vacates
        from fitting f
    ), changed as (
        insert into kbfs.nodes as n (
            base_id, id, parent, name, kind, live, version, size, content, mode, mtime,
            revision, written, written_by, placed, placed_by, maker, rewritten)
        select v_base, node, parent, name, kind, nullif(not leaves, false),
               coalesce((old).version, 0) + wrote::integer, size, content, mode, mtime, v_revision,
               case when wrote then v_revision else coalesce((old).written, 0) end,
               case when wrote then p_run else (old).written_by end,
               -- A new folder replaces nothing, so it must not make a path through it look changed.
               case when action = 'create' and kind = 'folder' then 0
                    when arrives or vacates then v_revision else (old).placed end,
               case when arrives or vacates then p_run else (old).placed_by end,
               case when action = 'create' or (old).maker = p_run then p_run end,
               case when (old).rewritten then true
                    when (old).maker = p_run and wrote and (old).size > 0 and append is not true
                    then not kbfs.begins_with(v_base, content, (old).content) else false end
        from step
        on conflict (base_id, id) do update set
            (parent, name, kind, live, version, size, content, mode, mtime,
             revision, written, written_by, placed, placed_by, maker, rewritten)
            = (excluded.parent, excluded.name, excluded.kind, excluded.live, excluded.version,
               excluded.size, excluded.content, excluded.mode, excluded.mtime, excluded.revision,
               excluded.written, excluded.written_by, excluded.placed, excluded.placed_by,
               excluded.maker, excluded.rewritten)
    ), recorded as (
        insert into kbfs.history (
            base_id, revision, node, at, run_id, action, wrote, handle, parent, name, kind,
            version, size, content, mode, mtime, old_parent, old_name, old_placed)
        select v_base, v_revision, node, v_at, p_run, action, wrote, handle, parent, name, kind,
               coalesce((old).version, 0) + wrote::integer, size, content, mode, mtime,
               case when vacates then (old).parent end, case when vacates then (old).name end,
               case when vacates then (old).placed end
        from step
    )
    select count(*) as steps,
           bool_or(arrives or vacates) as reshaped,
           -- It is false if folders only leave, and null if none comes, moves or leaves.
           bool_or(not leaves) filter (where kind = 'folder' and (arrives or vacates)) as places_folder,
           max(size) filter (where wrote) as largest,
           sum(arrives::integer - leaves::integer) filter (where kind <> 'folder') as added,
           sum(size * (not leaves)::integer - coalesce((old).size * (not arrives)::integer, 0))
               as grown,
           count(*) filter (where action = 'delete' and kind <> 'folder') as deleted,
           count(*) filter (where action = 'delete' and kind <> 'folder' and (old).maker = p_run)
               as deleted_own
    into v_sum from step;

    if v_sum.steps <> jsonb_array_length(p_steps) then
        raise 'The store changed meanwhile.' using errcode = 'KB001';
    end if;
    perform kbfs.check_size(p_base, v_sum.largest);
    if v_sum.reshaped then
        perform kbfs.check_parents(v_base, v_revision);
        if v_sum.places_folder is not null then
            perform kbfs.check_tree(v_base, v_revision);
        end if;
        if v_sum.places_folder then
            perform kbfs.check_depth(v_base, v_revision);
        end if;
        if v_erases then
            perform kbfs.erase(v_base, v_revision, s.node)
            from jsonb_to_recordset(p_steps) as s(node uuid, action text) where s.action = 'erase';
        end if;
    end if;
    added := coalesce(v_sum.added, 0);
    grown := v_sum.grown;
    deleted := v_sum.deleted - v_sum.deleted_own;
    deleted_own := v_sum.deleted_own;
end $$;

-- Removes a node and its history. One nameless row stays, to tell other runs that the node is gone.
create or replace function kbfs.erase(p_base bigint, p_revision bigint, p_node uuid) returns void
language plpgsql as $$
begin
    delete from kbfs.nodes where base_id = p_base and id = p_node;
    delete from kbfs.history where base_id = p_base and node = p_node and revision < p_revision;
    update kbfs.history
    set name = '', content = null, size = 0, old_parent = null, old_name = null, old_placed = null
    where base_id = p_base and revision = p_revision and node = p_node;
end $$;

-- Enforces listing safety. The client's planner has checked it already, but an agent can commit
-- without the planner, and the base may have changed since the plan was made.
create or replace function kbfs.check_deletions(p_base kbfs.bases, p_part kbfs.run_bases,
                                     p_deleted bigint, p_left bigint) returns void
language plpgsql as $$
declare
    v_total constant bigint := p_part.deleted + p_deleted;
begin
    if p_left = 0 or p_deleted > 0 and (
        p_part.lost_lease or p_part.has_gap
        or not kbfs.has_survivor(p_part, '{}')
        or case when p_base.max_delete_is_percent
                then v_total * 100 > p_base.max_delete * (p_base.documents + p_part.deleted)
                else v_total > p_base.max_delete end
    ) then
        perform kbfs.fail('KB003', 'Listing safety holds these deletions', 'EMPTY');
    end if;
end $$;

create or replace function kbfs.empty_base(p_base kbfs.bases, p_run kbfs.runs) returns void
language plpgsql as $$
declare
    v_at constant timestamptz := clock_timestamp();
begin
    if p_run.agent_id is not null and not exists (
        select from kbfs.links where base_id = p_base.id and agent_id = p_run.agent_id and may_empty
    ) then
        raise 'This agent''s link does not let it empty the base; ask the base''s owner.'
            using errcode = 'KB002';
    end if;
    insert into kbfs.history (
        base_id, revision, node, at, run_id, action, wrote, parent, name, kind,
        version, size, content, mode, mtime, old_parent, old_name, old_placed)
    select base_id, p_base.revision, id, v_at, p_run.id, 'delete', false, parent, name, kind,
           version, size, content, mode, mtime, parent, name, placed
    from kbfs.nodes where base_id = p_base.id and live and parent is not null;
    update kbfs.nodes
    set live = null, revision = p_base.revision, placed = p_base.revision, placed_by = p_run.id,
        maker = case when maker = p_run.id then maker end
    where base_id = p_base.id and live and parent is not null;
    update kbfs.holds set state = 'emptied', decided_by = p_run.id, closed_at = now()
    where base_id = p_base.id and state = 'open';
end $$;
