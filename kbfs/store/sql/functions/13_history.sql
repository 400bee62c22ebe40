-- Reading the past: versions, runs, history, the trash, and a base as it stood at a revision.
--
-- The history has a row for each node that a revision changed, with the node's state after it.

create or replace function kbfs_api.versions(p_base bigint, p_node uuid)
returns table (version integer, size bigint, content text, author text, run text,
               at timestamptz, handle bigint)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select h.version, h.size, encode(h.content, 'hex'),
               (select r.author from kbfs.runs r where r.id = h.run_id), h.run_id::text, h.at, h.handle
        from kbfs.history h where h.base_id = p_base and h.node = p_node and h.wrote
          and (v_at is null or h.revision <= v_at)
        order by h.revision;
end $$;

-- The last few versions of a document, the newest first.
create or replace function kbfs_api.recent_versions(p_base bigint, p_node uuid, p_most integer)
returns table (version integer, size bigint, content text, revision bigint)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select h.version, h.size, encode(h.content, 'hex'), h.revision
        from kbfs.history h where h.base_id = p_base and h.node = p_node and h.wrote
          and (v_at is null or h.revision <= v_at)
        order by h.revision desc limit p_most;
end $$;

create or replace function kbfs_api.content_at(p_base bigint, p_node uuid, p_revision bigint)
returns table (hash text, size bigint) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query select encode(h.content, 'hex'), h.size
                 from kbfs.as_of(p_base, p_node, least(p_revision, v_at)) h;
end $$;

-- Whether a snapshot has a revision from p_first on, and before p_end unless that is null.
create or replace function kbfs.has_snapshot(p_base bigint, p_first bigint, p_end bigint) returns boolean
language sql stable as $$
    select exists (select from kbfs.snapshots where base_id = p_base and revision >= p_first
                     and revision < coalesce(p_end, 9223372036854775807))
$$;

-- Whether gc has left all that a base had at a revision.
create or replace function kbfs.is_whole(p_base bigint, p_revision bigint) returns boolean
language sql stable as $$
    select p_revision >= pruned or kbfs.has_snapshot(p_base, p_revision, p_revision + 1)
    from kbfs.bases where id = p_base
$$;

-- Refuses a revision after which gc has pruned some history, up to p_at if that is given.
create or replace function kbfs.require_kept(p_base bigint, p_at bigint, p_revision bigint) returns void
language plpgsql stable as $$
declare
    v_pruned constant bigint := (select least(pruned, p_at) from kbfs.bases where id = p_base);
begin
    if p_revision < v_pruned then
        raise 'That history was pruned by `kbfs gc`; what is left starts at revision %.', v_pruned
            using errcode = 'KB005';
    end if;
end $$;

-- Whether the caller may know of a run's part in a base. A pinned agent knows of the runs that had
-- ended by its time, and of its own that saw nothing later.
create or replace function kbfs.is_known(p_part kbfs.run_bases, p_run kbfs.runs) returns boolean
language plpgsql stable as $$
begin
    if kbfs.may_read(p_part.base_id) then
        return true;
    end if;
    return exists (select from kbfs.pin(p_part.base_id) s
                   where p_run.ended_at <= s.at
                      or p_run.agent_id = kbfs.caller() and p_part.pinned <= s.revision);
end $$;

-- Lists runs. A label may name a conversation, so it is hidden from other agents, and from a person
-- who cannot see all of the run's bases. Those by which an export to git and a sync know other
-- commands are no user's words, and are shown to all.
create or replace function kbfs_api.runs(p_id text, p_base text, p_agent text, p_limit bigint,
                              p_before text default null, p_live boolean default false)
returns table (id text, agent text, state text, mode text, label text, bases json,
               started_at timestamptz, ended_at timestamptz)
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
begin
    return query select * from (
        select r.id::text, r.author, r.state, r.mode,
               case when r.mode = 'command' and r.label in ('import', 'import --sync', 'purge')
                      or (v_caller is null or v_caller = r.agent_id) and not exists (
                        select from kbfs.run_bases x
                        where x.run_id = r.id and not kbfs.is_shown(x.base_id) offset 0)
                    then r.label end,
               p.bases, r.started_at, r.ended_at
        from kbfs.runs r, lateral (
            select json_object_agg(b.name, least(x.start_revision, case
                       when v_caller is not null then (kbfs.pin(b.id)).revision end) order by b.name) as bases,
                   bool_or(b.name = coalesce(p_base, b.name)) as is_wanted
            from kbfs.run_bases x join kbfs.bases b on b.id = x.base_id
            where x.run_id = r.id and kbfs.is_known(x, r)) p
        where p.is_wanted and (p_id is null or r.id = p_id)
          and (p_agent is null or r.author = p_agent)
          and (not p_live or r.state = 'running')
          and (p_before is null or (r.started_at, r.id) < (
               (select x.started_at from kbfs.runs x where x.id = p_before), p_before))
        order by r.started_at desc, r.id desc limit p_limit) newest
        order by newest.started_at, newest.id collate "C";
end $$;

-- A run's revisions from p_first on. It probes for each, as one revision may have a million rows.
create or replace function kbfs.revisions_of(p_base bigint, p_run text, p_first bigint, p_limit integer)
returns setof bigint language plpgsql stable as $$
declare
    v_revision bigint := p_first - 1;
begin
    for i in 1 .. p_limit loop
        select revision into v_revision from kbfs.history
        where base_id = p_base and run_id >= p_run and run_id <= p_run
          and (run_id, revision) >= (p_run, v_revision + 1)
        order by run_id, revision limit 1;  -- written so that only the run's index fits
        exit when not found;
        return next v_revision;
    end loop;
end $$;

create or replace function kbfs.row_of(h kbfs.history) returns setof kbfs.row_fields
language sql stable as $$
    select h.revision, h.at, h.run_id::text,
           (select r.author from kbfs.runs r where r.id = h.run_id), h.action, h.wrote,
           h.node::text, h.parent::text, h.name::text, h.kind::text, h.version, h.size,
           encode(h.content, 'hex'), h.mode, h.mtime,
           w.parent::text, w.name::text, w.kind::text, w.version, w.size,
           encode(w.content, 'hex'), w.mode, w.mtime, w.action <> 'delete', w.run_id::text
    from (select) one left join kbfs.as_of(h.base_id, h.node, h.revision - 1) w on true
$$;

-- Gives rows of history, each with the node's state before it: all those of p_run, or
-- all of p_node, or a page of those after (p_revision, p_after), of one run or of all. It fails if
-- the history since p_since has been pruned.
create or replace function kbfs_api.history(p_base bigint, p_since bigint, p_run text, p_node uuid,
                                 p_revision bigint, p_after uuid, p_limit integer)
returns table (revision bigint, at timestamptz, run text, author text, action text, wrote boolean,
               node text, parent text, name text, kind text, version integer, size bigint,
               content text, mode integer, mtime bigint,
               was_parent text, was_name text, was_kind text, was_version integer, was_size bigint,
               was_content text, was_mode integer, was_mtime bigint, was_live boolean, was_by text)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    perform kbfs.require_kept(p_base, v_at, p_since);
    return query
        select e.*
        from ((select * from kbfs.history x where x.base_id = p_base and x.run_id = p_run
                 and p_revision is null)
              union all
              (select y.* from kbfs.revisions_of(p_base, p_run, p_revision, p_limit + 1) r, lateral (
                   select * from kbfs.history x
                   where x.base_id = p_base and x.revision = r and x.node >= case
                       when r = p_revision then p_after else '00000000-0000-0000-0000-000000000000' end
                     and (r, x.node) <> (p_revision, p_after)
                   order by x.node limit p_limit) y
               limit p_limit)
              union all
              (select * from kbfs.history x where x.base_id = p_base and x.node = p_node)
              union all
              (select * from kbfs.history x
               where x.base_id = p_base and (x.revision, x.node) > (p_revision, p_after)
                 and p_run is null and (v_at is null or x.revision <= v_at)
               order by x.base_id, x.revision, x.node limit p_limit)) h,
             kbfs.row_of(row(h.*)::kbfs.history) e
        where v_at is null or h.revision <= v_at;
end $$;

-- A page of a run's rows, with all those of each of p_limit nodes. The nodes are in the order of
-- their first changes, and start after (p_revision, p_after).
create or replace function kbfs_api.history_by_node(
    p_base bigint, p_run text, p_revision bigint, p_after uuid, p_limit integer)
returns setof kbfs.row_fields language plpgsql stable as $$
declare
    v_start bigint;
    v_nodes uuid[] := '{}';
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    select start_revision into v_start from kbfs.run_bases where base_id = p_base and run_id = p_run;
    while cardinality(v_nodes) < p_limit and p_revision <= coalesce(v_at, p_revision) loop
        v_nodes := v_nodes || array(
            select x.node from kbfs.history x
            where x.base_id = p_base and x.revision = p_revision and x.node > p_after
              and x.run_id || '' = p_run and x.action <> 'erase'
              and not exists (select from kbfs.history y
                              where y.base_id = p_base and y.node = x.node and y.revision > v_start
                                and y.revision < p_revision and y.run_id || '' = p_run offset 0)
            order by x.node limit p_limit - cardinality(v_nodes));
        p_revision := (select kbfs.revisions_of(p_base, p_run, p_revision + 1, 1));
        p_after := '00000000-0000-0000-0000-000000000000';
    end loop;
    -- The `|| ''` keeps the planner from the run's index, under which a million nodes may lie.
    return query
        select e.* from unnest(v_nodes) as id, lateral (
            select h from kbfs.history h
            where h.base_id = p_base and h.node = id and h.revision > v_start
              and h.run_id || '' = p_run and (v_at is null or h.revision <= v_at) offset 0) own,
            kbfs.row_of(own.h) e;
end $$;

-- The runs of `kbfs undo` that took back some of this run, the newest first.
create or replace function kbfs_api.undos_of(p_run text) returns setof text
language plpgsql stable as $$
begin
    return query
        select r.id::text from kbfs.runs r
        where r.label like 'undo %' and r.label = 'undo ' || p_run and r.mode = 'command'
          and exists (select from kbfs.run_bases p, kbfs.revisions_of(p.base_id, r.id, 0, 1)
                      where p.run_id = r.id and kbfs.may_read(p.base_id))
        order by r.started_at desc;
end $$;

-- For each [folder, revision] in p_ask, the folder's path at that revision. Where the history was
-- pruned, it uses present names.
create or replace function kbfs_api.paths(p_base bigint, p_ask jsonb) returns setof text
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select (
            with recursive up as (
                select (asked ->> 0)::uuid as above, null::text collate "C" as name, 0 as depth
                union all
                select coalesce(h.parent, n.parent), coalesce(h.name, n.name), up.depth + 1
                from up cross join kbfs.node_seen(p_base, v_at, up.above) n
                left join kbfs.as_of(p_base, up.above, least((asked ->> 1)::bigint, v_at)) h on true
                where n.parent is not null
            ) cycle above set looped using trail
            select coalesce(string_agg(name || '/', '' order by depth desc), '') from up)::text
        from jsonb_array_elements(p_ask) with ordinality as a(asked, rank) order by rank;
end $$;

-- The base's revision at a time. If its history starts later, this is 0 or behind the horizon.
create or replace function kbfs.revision_at(p_base bigint, p_time timestamptz) returns bigint
language plpgsql stable as $$
begin
    return greatest(
        (select revision from kbfs.history where base_id = p_base and at <= p_time
         order by revision desc limit 1),
        (select pruned from kbfs.bases where id = p_base and pruned_at <= p_time), 0);
end $$;

create or replace function kbfs_api.nodes_at(p_base bigint, p_revision bigint)
returns table (at timestamptz, run text, author text, id text, parent text, name text, kind text,
               version integer, size bigint, content text, mode integer, mtime bigint)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    p_revision := least(p_revision, v_at);
    perform kbfs.require_kept(p_base, v_at, p_revision) where not kbfs.is_whole(p_base, p_revision);
    return query
        select h.at, h.run_id::text, (select r.author from kbfs.runs r where r.id = h.run_id),
               h.node::text, h.parent::text, h.name::text, h.kind::text, h.version, h.size,
               encode(h.content, 'hex'), h.mode, h.mtime
        from kbfs.nodes n, kbfs.as_of(p_base, n.id, p_revision) h
        where n.base_id = p_base and n.parent is not null and h.action <> 'delete';
end $$;

-- The nodes, live or trashed, on the way down the path p_names. Several may have the same path.
create or replace function kbfs.ever_at(p_base bigint, p_names jsonb, p_at bigint default null)
returns table (node kbfs.nodes, path text, depth integer) language sql stable as $$
    with recursive down as (
        select n as node, '' collate "C" as path, 0 as depth
        from kbfs.bases b, kbfs.node_seen(p_base, p_at, b.root) n where b.id = p_base
        union all
        select c.n, ltrim(d.path || '/' || (c.n).name, '/'), d.depth + 1 from down d, lateral (
            select n from kbfs.child_seen(p_base, p_at, (d.node).id, p_names ->> d.depth) n
            union all
            select n from kbfs.trash_seen(p_base, p_at, (d.node).id) n
            where name = p_names ->> d.depth offset 0) c
    )
    select * from down
$$;

-- The trashed nodes on the way to a path, at it and below it, with the live folders that hold them.
create or replace function kbfs_api.trash_around(p_base bigint, p_names jsonb)
returns table (path text, node kbfs.node_fields, author text, at timestamptz)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        with recursive walk as (
            select e.node, e.path collate "C" as path,
                   e.depth = jsonb_array_length(p_names) as descends
            from kbfs.ever_at(p_base, p_names, v_at) e
            union all
            select c.n, ltrim(w.path || '/' || (c.n).name, '/'), true from walk w, lateral (
                select n from kbfs.subfolders_seen(p_base, v_at, (w.node).id) n
                union all
                select n from kbfs.trash_seen(p_base, v_at, (w.node).id) n offset 0) c
            where w.descends and (w.node).kind = 'folder'
        )
        select w.path::text, kbfs.fields(w.node, (w.node).id),
               (select r.author from kbfs.runs r where r.id = (w.node).placed_by),
               (select h.at from kbfs.as_of(p_base, (w.node).id, (w.node).revision) h)
        from walk w order by w.path, (w.node).revision;
end $$;
