-- Snapshots, and the links that are pinned to them.
--
-- A snapshot is a revision that gc keeps. It copies nothing: the history has the rest, and
-- 04_tree_seen.sql reads it. A link that is pinned to a time has a snapshot with no name, which goes
-- once nothing uses it.
--
-- A pinned link gives no right to its base, so kbfs.may_read hides the base from that agent, and every
-- function refuses it unless it was written for the past. Its runs get the snapshot's id as the id of
-- their base. A function that can read the past turns that id into a base and a revision, with
-- kbfs.require_seen.

-- Choosing a moment

-- The revision and the time that p_when names. That has a `snapshot`, a `time`, a `run` or a
-- `revision`, and is empty for the present. p_base may be a snapshot, and then nothing later is found.
create or replace function kbfs_api.moment(p_base bigint, p_when jsonb,
                                           out revision bigint, out at timestamptz)
language plpgsql stable set timezone = 'UTC' as $$
#variable_conflict use_variable
declare
    v_own constant kbfs.snapshots := (select s from kbfs.snapshots s where id = p_base);
    v_base kbfs.bases;
    v_newest bigint;
    v_what text;
begin
    select b.* into v_base from kbfs.require_seen(p_base) s join kbfs.bases b on b.id = s.base;
    v_newest := coalesce(v_own.revision, v_base.revision);
    if p_when ? 'snapshot' then
        select s.revision, s.at into revision, at from kbfs.snapshots s
        where s.base_id = v_base.id and s.name = p_when ->> 'snapshot' and s.id = coalesce(v_own.id, s.id);
        if not found then
            perform kbfs.fail('KB005', format('%s has no snapshot "%s"', v_base.name, p_when ->> 'snapshot'),
                              'LIST_SNAPSHOTS', json_build_object('base', v_base.name));
        end if;
        return;
    elsif p_when ? 'run' then
        v_what := 'the start of run ' || (p_when ->> 'run');
        select coalesce(p.pinned, p.start_revision), coalesce(p.pinned_at, r.started_at) into revision, at
        from kbfs_api.runs(p_when ->> 'run', v_base.name, null, null) r
        join kbfs.run_bases p on (p.base_id, p.run_id) = (v_base.id, r.id);
        if not found then
            raise 'There is no run % on %, or `kbfs gc` has pruned it.', p_when ->> 'run', v_base.name
                using errcode = 'KB005';
        end if;
    elsif p_when ? 'time' then
        at := p_when ->> 'time';
        v_what := to_char(at, 'YYYY-MM-DD HH24:MI:SS "UTC"');
        if at > clock_timestamp() then
            raise '% is in the future; name a time that has passed.', v_what using errcode = 'KB005';
        end if;
        revision := (select max(s.revision) from kbfs.snapshots s
                     where s.base_id = v_base.id and s.at = at and s.revision <= v_newest);
        if revision is null then
            revision := least(kbfs.revision_at(v_base.id, at), v_newest);
            -- The rows that snapshots keep behind the horizon do not tell what came between them.
            if revision = 0 or revision < least(v_base.pruned, v_newest) then
                raise '% has no history as early as %; %name a later time.', v_base.name, v_what,
                    case when v_base.pruned > 0 and at > v_base.created_at
                         then '`kbfs gc` has pruned it, so ' else '' end
                    using errcode = 'KB005';
            end if;
        end if;
    elsif p_when ? 'revision' then
        revision := p_when -> 'revision';
        v_what := 'revision ' || revision;
        if revision > v_newest then
            raise '% has no revision %; its newest is %.', v_base.name, revision, v_newest
                using errcode = 'KB005';
        end if;
        at := coalesce((select h.at from kbfs.history h
                        where h.base_id = v_base.id and h.revision <= revision
                        order by h.revision desc limit 1), v_base.created_at);
    else
        revision := v_newest;
        at := coalesce(v_own.at, clock_timestamp());
    end if;
    if not kbfs.is_whole(v_base.id, revision) then
        raise '% as of % was pruned by `kbfs gc`; what is left starts at revision %.',
            v_base.name, v_what, least(v_base.pruned, v_newest) using errcode = 'KB005';
    end if;
end $$;

-- Makes a snapshot, and gives its id, or null if the name is taken.
create or replace function kbfs.take_snapshot(p_base bigint, p_name text, p_when jsonb, p_author text)
returns bigint language plpgsql as $$
declare
    v_moment record;
    v_id bigint;
begin
    -- So each commit, and each move of the horizon, comes before this or knows of it. A revision
    -- behind the horizon is whole only by another snapshot, which must not go meanwhile.
    perform kbfs.lock_to_prune(p_base);
    perform from kbfs.snapshots s, kbfs.bases b
    where s.base_id = p_base and b.id = p_base and s.revision < b.pruned and p_when <> '{}'
    for key share of s;
    select * into v_moment from kbfs_api.moment(p_base, p_when);
    -- The history that a split has carried here shows some nodes where they never were.
    if (select at from kbfs.history where base_id = p_base and revision > v_moment.revision
        order by revision limit 1) < (select created_at from kbfs.bases where id = p_base) then
        raise 'This base was split off after that moment; name a later one.' using errcode = 'KB005';
    end if;
    insert into kbfs.snapshots (base_id, revision, at, name, author)
    values (p_base, v_moment.revision, v_moment.at, p_name, kbfs.signed(p_author))
    on conflict (base_id, name) do nothing returning id into v_id;
    return v_id;
end $$;

-- The owner's calls. An event has no free text, so it tells a snapshot by its revision.

create or replace function kbfs.create_snapshot(p_base bigint, p_name text, p_when jsonb, p_author text)
returns boolean language plpgsql as $$
declare
    v_id constant bigint := kbfs.take_snapshot(p_base, p_name, p_when, p_author);
begin
    perform kbfs.add_event('snapshot.created', author, p_base, jsonb_build_object('revision', revision))
    from kbfs.snapshots where id = v_id;
    return found;
end $$;

create or replace function kbfs.live_runs_of(p_snapshot kbfs.snapshots) returns setof text
language sql stable as $$
    select r.id from kbfs.runs r where r.state = 'running' and exists (
        select from kbfs.run_bases p
        where (p.base_id, p.run_id, p.snapshot) = (p_snapshot.base_id, r.id, p_snapshot.id) offset 0)
$$;

create or replace function kbfs.delete_snapshot(p_base bigint, p_name text, p_author text)
returns void language plpgsql as $$
declare
    v kbfs.snapshots;
    v_user text;
begin
    perform kbfs_api.moment(p_base, jsonb_build_object('snapshot', p_name));
    select * into v from kbfs.snapshots where base_id = p_base and name = p_name for update;
    if not found then
        return;
    end if;
    select string_agg(a.name, ', ' order by a.name) into v_user
    from kbfs.links l join kbfs.agents a on a.id = l.agent_id where l.snapshot = v.id;
    if v_user is not null then
        perform kbfs.fail('KB009', format('Snapshot "%s" is in use by the link of %s', p_name, v_user), 'UNPIN');
    end if;
    select min(run) into v_user from kbfs.live_runs_of(v) as run;
    if v_user is not null then
        perform kbfs.fail('KB009', format('Snapshot "%s" is in use by run %s', p_name, v_user), 'RECOVER');
    end if;
    delete from kbfs.snapshots where id = v.id;
    perform kbfs.add_event('snapshot.deleted', kbfs.signed(p_author), p_base,
                           jsonb_build_object('revision', v.revision));
end $$;

-- The snapshot for a link's term `at`. Links that are pinned to one time share it.
create or replace function kbfs.snapshot_for(p_base bigint, p_when jsonb, p_author text)
returns bigint language plpgsql as $$
declare
    v_moment record;
    v_id bigint;
begin
    perform kbfs.lock_to_prune(p_base);
    select * into v_moment from kbfs_api.moment(p_base, p_when);
    select s.id into v_id from kbfs.snapshots s
    where s.base_id = p_base and (s.revision, s.at) = (v_moment.revision, v_moment.at)
      and s.name is not distinct from p_when ->> 'snapshot'
    for key share;
    return coalesce(v_id, kbfs.take_snapshot(p_base, null, p_when, p_author));
end $$;

-- A pinned agent is told only of its own snapshot, since the others may have been named later.
create or replace function kbfs_api.snapshots(p_base bigint)
returns table (base text, name text, revision bigint, at timestamptz, created timestamptz, author text,
               agents text[])
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_base constant bigint := (select s.base from kbfs.require_seen(p_base) s);
begin
    return query
        select b.name::text, s.name::text, s.revision, s.at, s.created_at, s.author,
               array(select a.name::text from kbfs.links l join kbfs.agents a on a.id = l.agent_id
                     where l.snapshot = s.id and a.id = coalesce(v_caller, a.id) order by a.name)
        from kbfs.snapshots s join kbfs.bases b on b.id = s.base_id
        where s.base_id = v_base and s.name is not null and p_base in (v_base, s.id)
        order by s.revision, s.name;
end $$;

-- What a pinned link sees

-- Like kbfs.base_json, for a snapshot.
create or replace function kbfs.snapshot_json(p_id bigint) returns jsonb language plpgsql stable as $$
begin
    return (
        select jsonb_build_object(
            'id', s.id, 'name', b.name, 'revision', s.revision, 'read_only', true, 'pinned_at', s.at,
            'max_size', b.max_size, 'root', kbfs.fields(top, b.root),
            'ignore_file', (select kbfs.fields(n, n.id)
                            from kbfs.child_seen(b.id, s.revision, b.root, '.kbfsignore') n))
        from kbfs.snapshots s join kbfs.bases b on b.id = s.base_id,
             kbfs.node_seen(b.id, s.revision, b.root) top
        where s.id = p_id);
end $$;

-- Those of these blobs that came after a revision. To give them would confirm a guess at a later
-- text. One that is stored late may yet belong to the past, as when an old version is rewritten.
create or replace function kbfs.later_blobs(p_base bigint, p_at bigint, p_hashes bytea[]) returns bytea[]
language plpgsql stable as $$
declare
    v_late constant bytea[] := array(
        select wanted from unnest(p_hashes) as wanted
        where (select stored_after >= p_at from kbfs.blobs where base_id = p_base and hash = wanted));
begin
    if v_late = '{}' then
        return v_late;
    end if;
    return array(
        with recursive earlier as (
            select content from kbfs.history where base_id = p_base and revision <= p_at
            union
            select part from earlier e, kbfs.needed_by(p_base, e.content) as part
        )
        select unnest(v_late) except select content from earlier);
end $$;

-- Like kbfs.later_blobs, for a JSON array of hashes in hex. Nothing is later than the present.
create or replace function kbfs.later_among(p_base bigint, p_at bigint, p_hashes jsonb) returns bytea[]
language plpgsql stable as $$
begin
    if p_at is null then
        return '{}';
    end if;
    return kbfs.later_blobs(p_base, p_at, array(select decode(jsonb_array_elements_text(p_hashes), 'hex')));
end $$;

-- Gives new ids to the snapshots that show any of these nodes. Call it before their past is erased or
-- rewritten. Runs then lose what they have cached of it, and a copy's folder is compared in full.
create or replace function kbfs.renew_snapshots(p_base bigint, p_nodes uuid[]) returns void
language sql as $$
    update kbfs.snapshots s set id = default, has_texts = false where base_id = p_base and exists (
        select from unnest(p_nodes) as node, kbfs.as_of(p_base, node, s.revision))
$$;

-- Only a redaction changes a name. What it leaves may be taken, or be no name, so this makes one up.
create or replace function kbfs.rename_redacted() returns trigger language plpgsql as $$
begin
    new.name := 'redacted-' || left(gen_random_uuid()::text, 8);
    return new;
end $$;

create or replace trigger redacted before update of name on kbfs.snapshots
    for each row execute function kbfs.rename_redacted();

-- Keeping them whole

-- A node's last row of history at the newest snapshot that shows it.
create or replace function kbfs.last_shown(p_base bigint, p_node uuid) returns setof kbfs.history
language sql stable as $$
    select (h).* from (
        select h, lead(revision) over (order by revision) as next
        from kbfs.history h where base_id = p_base and node = p_node) spans
    where (h).action not in ('delete', 'erase') and kbfs.has_snapshot(p_base, (h).revision, next)
    order by (h).revision desc limit 1
$$;

-- Makes a deletion of each step that would erase a run's own document from a snapshot.
create or replace function kbfs.sparing_snapshots(p_base bigint, p_steps jsonb) returns jsonb
language plpgsql stable as $$
begin
    if not exists (select from kbfs.snapshots where base_id = p_base) then
        return p_steps;
    end if;
    return (select jsonb_agg(case
                when step ->> 'action' <> 'erase' then step
                when exists (select from kbfs.last_shown(p_base, (step ->> 'node')::uuid))
                then step || '{"action": "delete"}' else step end)
            from jsonb_array_elements(p_steps) as step);
end $$;

-- Takes a document in the trash back to the last version that a snapshot shows, so that gc can free
-- the later ones. Their rows stay for now, as some tell where the document was.
create or replace function kbfs.forget_later_versions(p_shown kbfs.history) returns void
language sql as $$
    update kbfs.history
    set (version, content, size, kind, wrote) = (p_shown.version, p_shown.content, p_shown.size,
                                                 p_shown.kind, false)
    where base_id = p_shown.base_id and node = p_shown.node and version > p_shown.version;
    update kbfs.nodes n
    set (version, content, size, kind, written, written_by) = (
        select h.version, h.content, h.size, h.kind, h.revision, h.run_id from kbfs.history h
        where h.base_id = n.base_id and h.node = n.id and h.wrote order by h.revision desc limit 1)
    where base_id = p_shown.base_id and id = p_shown.node and version > p_shown.version;
$$;

-- Deletes the snapshots that have no name, and that no link and no live run uses.
create or replace function kbfs.forget_snapshots(p_base bigint) returns void language sql as $$
    delete from kbfs.snapshots s where base_id = p_base and name is null
      and not exists (select from kbfs.links where snapshot = s.id)
      and not exists (select from kbfs.live_runs_of(s))
$$;

-- The contents that only snapshots still show, and that wait for their text. Upkeep reads what is
-- live, and a document may have been replaced before it came to that.
create or replace function kbfs.unread_in_snapshots(p_base bigint)
returns table (id uuid, content bytea, size bigint) language sql stable as $$
    select id, content, size from (
        select n.id, n.content, n.size from kbfs.snapshots s, kbfs.changed_since(p_base, s.revision) n
        where s.base_id = p_base and not s.has_texts and n.live and n.kind = 'document'
          and not exists (select from kbfs.text_of(p_base, n.content)) offset 0) d
    where kbfs.container(p_base, content) is not null
$$;
