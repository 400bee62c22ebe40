-- `kbfs gc` and `kbfs purge`, which delete for good. Only the owner can call these.
--
-- gc runs beside live writers, as a series of short transactions. It first advances the base's
-- horizon, the oldest revision that can still be read, and deletes the history, trash and logs before
-- it. It then marks and sweeps the blobs. The marking takes no lock, so the sweep takes the base's
-- lock and spares each blob that has come into use since.

-- Pruning must see all that was committed before it got the base's lock. Above read committed it
-- would see an older snapshot, so the error KB007 makes the client retry at that level.
create or replace function kbfs.require_read_committed() returns void language plpgsql stable as $$
begin
    if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
        raise 'Pruning needs the isolation level read committed.' using errcode = 'KB007';
    end if;
end $$;

-- Locks the base, and gives its revision. It updates the row, so that a writer above read committed
-- fails, and cannot refer to a blob that was deleted after its snapshot.
create or replace function kbfs.lock_to_prune(p_base bigint) returns bigint language sql as $$
    select kbfs.require_read_committed();
    update kbfs.bases set revision = revision where id = p_base returning revision
$$;

-- What gc goes by. While a retention may still be taken back, that is null, which keeps everything.
create or replace function kbfs.retention_in_force(b kbfs.bases) returns interval
language sql stable as $$
    select case when b.gc_waits_until > now() then null else b.retention end
$$;

-- The runs before whose start the horizon must stay: those that are live, may resume, or have an open
-- hold or proposal. Each is named by what the owner would have to end or decide.
create or replace function kbfs.obstacles(p_base bigint)
returns table (kind text, id text, at timestamptz, start_revision bigint) language sql stable as $$
    select o.kind, o.id, o.at, p.start_revision from (
        select 'hold', id::text, at, run_id from kbfs.holds where base_id = p_base and state = 'open'
        union all
        select 'proposal', id::text, at, run_id from kbfs.proposals
        where base_id = p_base and state = 'open'
        union all
        select 'run', id, started_at, id from kbfs.runs where state = 'running'
        union all
        select 'interrupted', r.id, r.ended_at, r.id
        from kbfs.run_bases p join kbfs.runs r on r.id = p.run_id
        where p.base_id = p_base and not p.reconciled
          and r.state = 'interrupted' and r.ended_at > now() - interval '1 day') o(kind, id, at, run)
    join kbfs.run_bases p on (p.base_id, p.run_id) = (p_base, o.run)
$$;

-- Advances the horizon, `pruned`, as far as the base's retention and those runs allow.
create or replace function kbfs.advance_horizon(p_base bigint) returns bigint language plpgsql as $$
declare
    -- This lock waits for runs that are starting.
    v_base constant kbfs.bases := (select b from kbfs.bases b where id = p_base for update);
    v_horizon bigint := kbfs.revision_at(p_base, now() - kbfs.retention_in_force(v_base));
begin
    perform kbfs.require_read_committed();
    perform kbfs.forget_snapshots(p_base);
    select least(v_horizon, min(start_revision)) into v_horizon from kbfs.obstacles(p_base);
    -- The index learns of a deletion only from its history.
    v_horizon := least(v_horizon, (select revision from kbfs.indexes where base_id = p_base));
    v_horizon := greatest(v_horizon, v_base.pruned);
    update kbfs.bases set pruned = v_horizon, pruned_at = greatest(pruned_at, (
        select at from kbfs.history where base_id = p_base and revision <= v_horizon
        order by revision desc limit 1))
    where id = p_base;
    return v_horizon;
end $$;

-- The nodes with an open conflict, whose history gc must keep.
create or replace view kbfs.contested as
    select base_id, node from kbfs.conflicts where state in ('open', 'overwrote');

-- The rows of history that gc may delete. Up to the horizon, a node needs the row that gives its state
-- there and at each snapshot, and the rows of the versions that it has at those. A snapshot also needs
-- the row by which a node has left its place. A row that must stay, and whose own version may go, has
-- in `keeps` the version to take instead.
create or replace function kbfs.outdated(p_base bigint, p_horizon bigint)
returns table (revision bigint, node uuid, wrote boolean, keeps integer) language sql stable as $$
    with snapshots as materialized (
        -- width_bucket counts those up to a revision, by a binary search.
        select array(select revision from kbfs.snapshots
                     where base_id = p_base and revision < p_horizon order by 1) || p_horizon as points
    ), spans as (
        select revision, node, wrote, action, version, lead(revision) over w is null as is_last,
               width_bucket(revision - 1, points) as before,
               width_bucket(coalesce(lead(revision) over w - 1, p_horizon), points) as through,
               width_bucket(old_placed - 1, points) as before_placed
        from kbfs.history, snapshots where base_id = p_base and revision <= p_horizon
        window w as (partition by node order by revision)
    ), versions as (
        select *, bool_or(is_last or through > before and action <> 'delete')
                  over (partition by node, version) as is_needed
        from spans
    ), judged as (
        select *, case when action <> 'erase' and (through > before or before > before_placed) then
            max(version) filter (where is_needed) over (partition by node order by revision) end as keeps
        from versions
    )
    select revision, node, wrote, keeps from judged
    where (action = 'erase' or not is_needed or not wrote and keeps is null)
      and not exists (select from kbfs.contested c where (c.base_id, c.node) = (p_base, judged.node))
$$;

create or replace function kbfs.prune_history(p_base bigint, p_horizon bigint) returns bigint
language sql as $$
    with old as materialized (
        select * from kbfs.outdated(p_base, p_horizon)
    ), gone as (
        delete from kbfs.history h using old
        where (h.base_id, h.revision, h.node) = (p_base, old.revision, old.node) and old.keeps is null
        returning old.wrote
    ), emptied as (
        update kbfs.history h set wrote = false, (version, content, size, kind) = (
            select version, content, size, kind from kbfs.history k
            where k.base_id = p_base and k.node = h.node and k.version = old.keeps limit 1)
        from old
        where (h.base_id, h.revision, h.node) = (p_base, old.revision, old.node) and old.keeps is not null
        returning old.wrote)
    select count(*) filter (where wrote) from (table gone union all table emptied) pruned
$$;

-- Counts what gc would delete under this retention. It includes what a run or an open decision still
-- protects, since gc deletes that later.
create or replace function kbfs.prunable(p_base bigint, p_seconds bigint,
                              out versions bigint, out trashed bigint, out conflicts bigint)
language plpgsql stable as $$
declare
    v_horizon constant bigint := kbfs.revision_at(p_base, now() - make_interval(secs => p_seconds));
begin
    with trash as (
        select id, kind from kbfs.nodes n
        where base_id = p_base and live is null and revision <= v_horizon
          and not exists (select from kbfs.contested c where (c.base_id, c.node) = (p_base, n.id))
          and not exists (select from kbfs.last_shown(p_base, n.id)))
    select (select count(*) from kbfs.outdated(p_base, v_horizon) old
            where old.wrote and not exists (select from trash where id = old.node)),
           (select count(*) from trash where kind <> 'folder'),
           (select count(*) from kbfs.conflicts
            where base_id = p_base and closed_at <= now() - make_interval(secs => p_seconds))
    into versions, trashed, conflicts;
end $$;

create or replace function kbfs.old_trash(p_base bigint, p_horizon bigint) returns setof text
language sql stable as $$
    select id::text from kbfs.nodes where base_id = p_base and live is null and revision <= p_horizon
$$;

-- Deletes those of these nodes that are still in the trash, have no children, and are in no snapshot.
create or replace function kbfs.prune_trash(p_base bigint, p_horizon bigint, p_nodes jsonb,
                                 out nodes bigint, out documents bigint)
language plpgsql set enable_seqscan = off as $$
begin
    perform kbfs.lock_to_prune(p_base);
    perform kbfs.forget_later_versions(shown)
    from jsonb_array_elements_text(p_nodes) as wanted, kbfs.node(p_base, wanted::uuid) n,
         kbfs.last_shown(p_base, n.id) shown
    where kbfs.has_snapshot(p_base, 0, p_horizon)
      and n.live is null and n.revision <= p_horizon and n.version > shown.version
      and not exists (select from kbfs.contested c where (c.base_id, c.node) = (p_base, n.id));
    with gone as (
        delete from kbfs.nodes where base_id = p_base and id = any(array(
            select n.id from jsonb_array_elements_text(p_nodes) as wanted,
                             kbfs.node(p_base, wanted::uuid) n
            where n.live is null and n.revision <= p_horizon
              and not exists (select from kbfs.last_shown(p_base, n.id) offset 0)
              and not exists (select from kbfs.nodes c
                              where c.base_id = p_base and c.parent = n.id offset 0)
              and not exists (select from kbfs.contested c
                              where (c.base_id, c.node) = (p_base, n.id))))
        returning id, kind
    ), with_history as (
        delete from kbfs.history where base_id = p_base and node = any(array(select id from gone))
    )
    select count(*), count(*) filter (where kind <> 'folder') into nodes, documents from gone;
end $$;

-- Deletes closed conflicts, holds and proposals that are older than the retention, and the runs that
-- nothing refers to any longer. It gives the number of conflicts.
create or replace function kbfs.prune_logs(p_base bigint) returns bigint language plpgsql as $$
declare
    v_before constant timestamptz := (
        select now() - kbfs.retention_in_force(b) from kbfs.bases b where id = p_base);
    v_pruned constant bigint := (select pruned from kbfs.bases where id = p_base);
    v_conflicts bigint;
    v_runs text[];
begin
    delete from kbfs.conflicts c using kbfs.runs r
    where c.base_id = p_base and c.closed_at <= v_before and r.id = c.run_id and r.state <> 'running';
    get diagnostics v_conflicts = row_count;
    delete from kbfs.holds where base_id = p_base and closed_at <= v_before;
    with gone as (
        delete from kbfs.proposals where base_id = p_base and closed_at <= v_before
          -- A live run may still show its texts.
          and id not in (select x.id from kbfs.runs r, kbfs.drafts_shown(p_base, r.id) x
                         where r.state = 'running')
        returning id, run_id)
    delete from kbfs.proposed p using gone g
    where (p.base_id, p.run_id, p.proposal) = (p_base, g.run_id, g.id);
    delete from kbfs.journal j using kbfs.runs r
    where j.base_id = p_base and r.id = j.run_id and r.state <> 'running'
      and not exists (select from kbfs.holds h where (h.base_id, h.run_id) = (p_base, r.id))
      and (r.state = 'finished' or r.ended_at < now() - interval '1 day');
    delete from kbfs.staged s using kbfs.runs r
    where s.base_id = p_base and r.id = s.run_id and r.ended_at < now() - interval '1 day';
    with gone as (
        delete from kbfs.run_bases p using kbfs.runs r
        where p.base_id = p_base and r.id = p.run_id and r.ended_at <= v_before
          and (r.state = 'finished' or p.start_revision < v_pruned)
          and not exists (select from kbfs.history x where (x.base_id, x.run_id) = (p_base, r.id))
          and not exists (select from kbfs.holds x where (x.base_id, x.run_id) = (p_base, r.id))
          and not exists (select from kbfs.proposals x where (x.base_id, x.run_id) = (p_base, r.id))
          and not exists (select from kbfs.conflicts x
                          where x.base_id = p_base and x.run_id = r.id)
        returning r.id)
    select array_agg(id) into v_runs from gone;
    delete from kbfs.runs r where id = any(v_runs)
        and not exists (select from kbfs.run_bases where run_id = r.id);
    return v_conflicts;
end $$;

-- A content needs its parts and its text.
create or replace function kbfs.needed_by(p_base bigint, p_content bytea) returns setof bytea
language sql stable as $$
    select unnest(parts) from kbfs.blobs
    where base_id = p_base and hash = p_content and length(p_content) > 32
    union all
    select text from kbfs.text_of(p_base, p_content) offset 0
$$;

-- The blobs that anything refers to, not counting the history up to revision p_after, or the texts
-- that were stored before it.
create or replace function kbfs.needed(p_base bigint, p_after bigint) returns setof bytea
language sql stable as $$
    with recursive needed as (
        select content from kbfs.history where base_id = p_base and revision > p_after
        union select content from kbfs.conflicts where base_id = p_base
        union select decode(entry ->> 'content', 'hex') from kbfs.journal where base_id = p_base
        union select unnest(array[content, was]) from kbfs.proposed where base_id = p_base
        union select hash from kbfs.staged where base_id = p_base
        union select text from kbfs.texts where base_id = p_base and p_after > 0 and revision >= p_after
        union
        select part from needed n, kbfs.needed_by(p_base, n.content) as part
    )
    select content from needed where content is not null
$$;

-- The blobs to sweep. A list comes before its parts, so that no list is left without them.
create or replace function kbfs.unneeded(p_base bigint) returns table (revision bigint, hash text)
language sql stable set jit = off as $$
    select (select revision from kbfs.bases where id = p_base), encode(b.hash, 'hex')
    from kbfs.blobs b
    where base_id = p_base and not exists (select from kbfs.needed(p_base, 0) n where n = b.hash)
    order by depth desc
$$;

-- Deletes blobs that were unneeded at revision p_seen, unless they are needed now, and gives the
-- bytes freed. It reads only the history since p_seen, so it holds the lock briefly.
create or replace function kbfs.sweep(p_base bigint, p_seen bigint, p_hashes jsonb) returns bigint
language plpgsql set jit = off as $$
declare
    v_freed bigint;
begin
    perform kbfs.lock_to_prune(p_base);
    with gone as (
        delete from kbfs.blobs where base_id = p_base and hash = any(array(
            select decode(jsonb_array_elements_text(p_hashes), 'hex')
            except select kbfs.needed(p_base, p_seen)))
        returning hash, size, parts
    ), with_texts as (
        delete from kbfs.texts where base_id = p_base
          and (content in (select hash from gone) or text in (select hash from gone)))
    select coalesce(sum(size) filter (where parts is null), 0) into v_freed from gone;
    return v_freed;
end $$;

-- The documents, conflicts and proposals of a base that have any of these chunks.
create or replace function kbfs.sharing(p_base bigint, p_chunks bytea[]) returns setof text
language sql stable as $$
    with recursive tainted as (
        select unnest(p_chunks) as hash
        union
        select l.hash from tainted t join (
            select hash, unnest(b.parts) as part from kbfs.blobs b
            where base_id = p_base and b.parts is not null) l on l.part = t.hash
    )
    select kbfs.path_of(p_base, node) from kbfs.history
    where base_id = p_base and content in (select hash from tainted)
    union
    select path from kbfs.conflicts where base_id = p_base and content in (select hash from tainted)
    union
    select coalesce(target_path, path) from kbfs.proposed
    where base_id = p_base and content in (select hash from tainted)
$$;

-- What follows one of some folders' paths in this path, or null if none begins it.
create or replace function kbfs.path_within(p_path text, p_paths text[]) returns text
language sql immutable as $$
    select substr(p_path, length(prefix) + 2) from unnest(p_paths) as prefix
    where starts_with(p_path, prefix || '/') order by length(prefix) desc limit 1
$$;

-- The nodes that a purge of a path means, live or trashed. Of all that `base scan` may print under that
-- path, it is the first of these that there is, so that a purge never takes more than it must:
-- documents; refused or proposed bytes, which are no node; folders; other conflicts and proposed
-- changes; and what had the path earlier.
create or replace function kbfs.meant_by(p_base bigint, p_names jsonb, p_path text) returns uuid[]
language plpgsql stable as $$
declare
    v_documents uuid[];
    v_folders uuid[];
    v_has_bytes boolean;
begin
    select array_agg((node).id) filter (where (node).kind <> 'folder'),
           array_agg((node).id) filter (where (node).kind = 'folder')
    into v_documents, v_folders from kbfs.ever_at(p_base, p_names) where path = p_path and depth > 0;
    select bool_or(content is not null) into v_has_bytes from (
        select content from kbfs.conflicts where base_id = p_base and path = p_path
        union all
        select content from kbfs.proposed where base_id = p_base and p_path in (path, target_path)) there;
    if v_documents is not null or v_has_bytes then
        return coalesce(v_documents, '{}');
    elsif v_folders is not null or v_has_bytes is not null then
        return coalesce(v_folders, '{}');
    end if;
    return array(
        select distinct node from kbfs.history h
        where base_id = p_base and name = p_names ->> -1 and p_path = (
            select kbfs_api.paths(p_base, jsonb_build_array(jsonb_build_array(
                parent, revision - (action = 'delete')::integer)))) || name);
end $$;

-- Erases the nodes of kbfs.meant_by with all that is below them, and every conflict and proposed change
-- about them or about the path alone. A sweep then deletes their content. The answer names the other
-- places that have some of the same content.
create or replace function kbfs.purge(p_base bigint, p_run text, p_names jsonb) returns json
language plpgsql as $$
declare
    -- This may wait for seconds, so it comes before the lock that writers need.
    v_has_index constant boolean := kbfs.lock_index(p_base, true);
    v_revision constant bigint := (
        select revision + 1 from kbfs.bases where id = p_base for no key update);
    v_path constant text := array_to_string(array(select jsonb_array_elements_text(p_names)), '/');
    v_tops constant uuid[] := kbfs.meant_by(p_base, p_names, v_path);
    v_paths constant text[] := array(
        select distinct kbfs.path_of(p_base, top) from unnest(v_tops) as top order by 1);
    v_below text[];  -- what the paths in the folders begin with
    v_nodes uuid[];
    v_documents bigint;
    v_live bigint;
    v_size bigint;
    v_contents bytea[];
    v_refused bytea[];
    v_chunks bytea[];
    v_proposed bytea[];
    v_only_proposed bigint;
begin
    perform kbfs.require_read_committed();
    with recursive doomed as (
        select n.id, n.kind, n.live, n.size from unnest(v_tops) as top, kbfs.node(p_base, top) n
        union
        select n.id, n.kind, n.live, n.size
        from doomed d join kbfs.nodes n on n.base_id = p_base and n.parent = d.id and d.kind = 'folder')
    select coalesce(array_agg(id), '{}'), count(*) filter (where kind <> 'folder'),
           count(live) filter (where kind <> 'folder'), coalesce(sum(size) filter (where live), 0),
           case when bool_or(kind = 'folder') then v_paths end
    into v_nodes, v_documents, v_live, v_size, v_below from doomed;
    v_contents := array(select content from kbfs.history
                        where base_id = p_base and node = any(v_nodes) and wrote);
    with gone as (
        delete from kbfs.conflicts c
        where base_id = p_base and (
            node = any(v_nodes) or kbfs.path_within(path, v_below) is not null
            or path = v_path and (v_tops = '{}' or not exists (
                select from kbfs.node(p_base, c.node) where kind <> 'folder')))
        returning content)
    select coalesce(array_agg(content), '{}') into v_refused from gone;
    with gone as (
        delete from kbfs.proposed
        where base_id = p_base and (node = any(v_nodes) or node in (
            select node from kbfs.proposed
            where base_id = p_base and (
                coalesce(target_path, path) = v_path or v_tops = '{}' and path = v_path
                or kbfs.path_within(coalesce(target_path, path), v_below || v_path) is not null
                   and (v_below is not null or v_tops = '{}' and not exists (
                       select from kbfs.ever_at(p_base, p_names) e where e.path = v_path)))))
        returning proposal, node, content
    ), counted as (
        update kbfs.proposals p set changes = changes - g.lost
        from (select proposal, count(*) as lost from gone group by proposal) g
        where (p.base_id, p.id) = (p_base, g.proposal))
    select array_agg(content) filter (where content is not null),
           count(distinct node) filter (where node <> all(v_nodes))
    into v_proposed, v_only_proposed from gone;
    v_contents := v_contents || v_proposed;
    if v_nodes <> '{}' or v_refused <> '{}' or v_only_proposed > 0 then
        perform kbfs.lock_to_prune(p_base);
    end if;
    v_chunks := array(select distinct p.hash from unnest(v_contents || v_refused) as content,
                                                  kbfs.pieces(p_base, content) p where p.size > 0);
    delete from kbfs.journal where base_id = p_base
        and (node = any(v_nodes) or (entry ->> 'copy_of')::uuid = any(v_nodes)
             or (entry -> 'target' ->> 0)::uuid = any(v_nodes));
    perform kbfs.purge_tracked(p_base, v_nodes);
    -- To know a retry, a conversation remembers some lines of each text that was refused.
    delete from kbfs.memories where v_refused <> '{}' and part = p_base || '.conflicts._open';
    -- A run that was killed may have sent a part of the next version.
    delete from kbfs.staged s using kbfs.runs r
    where s.base_id = p_base and r.id = s.run_id
      and (s.hash = any(v_chunks) or r.state <> 'running'
           -- A run under review may have staged earlier versions, and no row says of which document.
           or v_proposed is not null and exists (
               select from kbfs.run_bases where (base_id, run_id) = (p_base, r.id) and review));
    if v_nodes <> '{}' then
        perform kbfs.renew_snapshots(p_base, v_nodes);
        insert into kbfs.history (base_id, revision, node, at, run_id, action, wrote, parent, name,
                                  kind, version, size, mode, mtime)
        select p_base, v_revision, id, clock_timestamp(), p_run, 'erase', false, parent, '',
               kind, version, 0, 0, 0
        from kbfs.nodes where base_id = p_base and id = any(v_nodes);
        perform kbfs.unindex(p_base, v_nodes) where v_has_index;
        perform kbfs.erase(p_base, v_revision, id) from unnest(v_nodes) as id;
        update kbfs.bases set revision = v_revision, documents = documents - v_live,
                              size = size - v_size
        where id = p_base;
        perform kbfs.add_revision_event(p_base, v_revision, r) from kbfs.runs r where r.id = p_run;
    end if;
    return json_build_object(
        'paths', v_paths, 'documents', v_documents + v_only_proposed, 'versions', cardinality(v_contents),
        'conflicts', cardinality(v_refused),
        'copies', array(select kbfs.sharing(p_base, v_chunks) order by 1),
        'other_conflicts', array(
            select id from kbfs.conflicts
            where base_id = p_base and path = v_path and content is not null order by id),
        'other_bases', array(
            select name from kbfs.bases b where id <> p_base and kbfs.is_shown(id) and exists (
                select from kbfs.blobs where base_id = b.id and hash = any(v_chunks) offset 0)
            order by name));
end $$;
