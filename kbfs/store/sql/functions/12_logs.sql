-- Listings of bases, conflicts and holds, and a monitor's counts, as far as the caller may see them.

create or replace function kbfs.rules_json(b kbfs.bases) returns json language sql stable as $$
    select case when b.block_secrets or b.deny <> '{}'
                then json_build_object('deny', b.deny, 'block_secrets', b.block_secrets) end
$$;

-- How many more documents make a base need an index, or null if its owner has dropped that.
create or replace function kbfs.documents_until_index(b kbfs.bases) returns bigint
language sql stable as $$
    select greatest(case when b.size >= 8388608 then 100 else 1000 end - b.documents, 0)
    where not exists (select from kbfs.index_choices where base_id = b.id and not is_wanted)
$$;

-- Base in model/nodes.py explains this.
create or replace function kbfs.steps_until_index(b kbfs.bases) returns bigint
language plpgsql stable as $$
begin
    if not exists (select from kbfs.indexes where base_id = b.id) then
        return kbfs.documents_until_index(b);
    end if;
    return (not exists (select from kbfs.index_queue where base_id = b.id offset 256))::integer;
end $$;

create or replace function kbfs.base_json(
    b kbfs.bases, p_root kbfs.nodes, p_revision bigint, p_read_only boolean)
returns jsonb language sql stable as $$
    select jsonb_build_object(
        'id', b.id, 'name', b.name, 'revision', p_revision, 'read_only', p_read_only,
        'max_size', b.max_size, 'root', kbfs.fields(p_root, b.root), 'rules', kbfs.rules_json(b),
        'steps_until_index', kbfs.steps_until_index(b),
        'ignore_file', (select kbfs.fields(n, n.id) from kbfs.child(b.id, b.root, '.kbfsignore') n))
$$;

create or replace function kbfs_api.base(p_name text, p_client integer) returns json
language plpgsql stable as $$
declare
    v_base constant kbfs.bases := kbfs.require_base(p_name);
    v_pin constant bigint := (kbfs.pin(v_base.id)).id;
begin
    perform kbfs.require_client(p_client);
    if v_pin is not null then
        return kbfs.snapshot_json(v_pin);
    end if;
    return (select kbfs.base_json(v_base, n, v_base.revision, true)::json
            from kbfs.node(v_base.id, v_base.root) n);
end $$;

create or replace function kbfs_api.base_of(p_base bigint) returns json language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return (select kbfs.base_json(b, n, b.revision, true)::json
            from kbfs.bases b, kbfs.node(b.id, b.root) n where b.id = p_base);
end $$;

-- A base's row as of a snapshot. It has no rules, since those may have been set later.
create or replace function kbfs.base_seen(b kbfs.bases, p_snapshot kbfs.snapshots) returns kbfs.bases
language plpgsql stable as $$
begin
    if p_snapshot.id is not null then
        select b.documents + count(was.node) - count(n.id),
               b.size + coalesce(sum(was.size), 0) - coalesce(sum(n.size), 0)
        into b.documents, b.size
        from (select distinct node from kbfs.history
              where base_id = b.id and revision > p_snapshot.revision and kind <> 'folder') h
        left join kbfs.as_of(b.id, h.node, p_snapshot.revision) was on was.action <> 'delete'
        left join kbfs.node(b.id, h.node) n on n.live;
        b.revision := p_snapshot.revision;
        b.pruned := least(b.pruned, b.revision);
        b.deny := '{}';
    end if;
    return b;
end $$;

create or replace function kbfs_api.bases()
returns table (name text, documents bigint, revision bigint, max_size bigint, max_delete text,
               retention bigint, pruned bigint, size bigint, deny json, block_secrets boolean,
               used bigint, quota bigint, run_quota bigint)
language sql stable as $$
    select name, documents, revision, max_size,
           max_delete || case when max_delete_is_percent then '%' else '' end,
           extract(epoch from retention)::bigint, pruned, size, to_json(deny), block_secrets,
           case when is_pinned then size else kbfs.used(id) end, quota, run_quota
    from (select seen.*, pin.id is not null as is_pinned
          from kbfs.bases b, kbfs.pin(b.id) pin, kbfs.base_seen(b, pin) seen
          where kbfs.may_read(b.id) or pin.id is not null) shown
    order by name
$$;

-- Whether a run's changes to a base needed review. If so, other agents must not see its conflicts,
-- which have text and names that nobody approved. An agent's command does not record whether its link
-- was under review, so it is assumed to have been.
create or replace function kbfs.is_unapproved(p_base bigint, p_run kbfs.runs) returns boolean
language sql stable as $$
    select exists (select from kbfs.run_bases where base_id = p_base and run_id = p_run.id and review)
        or p_run.mode = 'command' and p_run.agent_id is not null
$$;

create or replace function kbfs_api.conflicts(
    p_id bigint, p_base text, p_run text, p_all boolean, p_before bigint default null,
    p_limit integer default null, p_agent text default null, p_pattern text default null,
    p_node uuid default null)
returns table (id bigint, base text, path text, kind text, state text, run text, agent text,
               target text, basis_version integer, stored_version integer, winner text,
               winner_run text, size bigint, partial boolean, at timestamptz,
               resolved_by text, node text, content text, stored_content text, stored_size bigint,
               basis_content text, basis_size bigint, overwrote boolean, decider text, kept text,
               kept_id text, kept_version integer)
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
begin
    return query select * from (
        select c.id, b.name::text, c.path, c.kind, c.state, c.run_id::text, r.author, c.target,
               c.basis_version, c.stored_version,
               (select w.author from kbfs.runs w where w.id = c.winner_run), c.winner_run::text,
               (select x.size from kbfs.blobs x where x.base_id = c.base_id and x.hash = c.content),
               c.partial, c.at, c.resolved_by::text, c.node::text, encode(c.content, 'hex'),
               encode(s.content, 'hex'), s.size, encode(w.content, 'hex'), w.size,
               c.overwrote or c.state = 'overwrote',
               (select d.author from kbfs.runs d where d.id = c.resolved_by), c.kept,
               c.kept_node::text, c.kept_version
        from kbfs.conflicts c
        join kbfs.bases b on b.id = c.base_id
        join kbfs.runs r on r.id = c.run_id
        left join lateral (select h.content, h.size from kbfs.history h
                           where h.base_id = c.base_id and h.node = c.node
                             and h.version = c.stored_version
                           order by h.revision desc limit 1) s on true
        left join lateral (select h.content, h.size from kbfs.history h
                           where h.base_id = c.base_id and h.node = c.node
                             and h.version = c.basis_version
                           order by h.revision desc limit 1) w on true
        where (p_id is null or c.id = p_id) and (p_base is null or b.name = p_base)
          and (p_run is null or c.run_id = p_run) and (p_all or c.state in ('open', 'overwrote'))
          and (p_before is null or c.id < p_before) and kbfs.may_read(c.base_id)
          and (v_caller is null or v_caller = r.agent_id or not kbfs.is_unapproved(c.base_id, r))
          and (c.withheld is null or kbfs.may_see_conflict(c.withheld, c.base_id, c.run_id))
          and (p_agent is null or r.author = p_agent) and (p_node is null or c.node = p_node)
          and (p_pattern is null or b.name || '/' || c.path ~ p_pattern)
        order by c.id desc limit p_limit) newest order by 1;
end $$;

create or replace function kbfs_api.holds(
    p_id bigint, p_base text, p_run text, p_all boolean, p_before bigint default null,
    p_limit integer default null)
returns table (id bigint, base text, run text, agent text, reason text, state text,
               deletions bigint, entries bigint, at timestamptz, decided_by text)
language plpgsql stable as $$
begin
    return query select * from (
        select h.id, b.name::text, h.run_id::text, r.author, h.reason, h.state, h.deletions,
               h.entries, h.at, h.decided_by::text
        from kbfs.holds h
        join kbfs.bases b on b.id = h.base_id
        join kbfs.runs r on r.id = h.run_id
        where (p_id is null or h.id = p_id) and (p_base is null or b.name = p_base)
          and (p_run is null or h.run_id = p_run) and (p_all or h.state = 'open')
          and kbfs.may_read(h.base_id)
          and (p_before is null or h.id < p_before)
        order by h.id desc limit p_limit) newest order by 1;
end $$;

create or replace function kbfs_api.journal(p_base bigint, p_run text) returns setof jsonb
language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select entry from kbfs.journal where base_id = p_base and run_id = p_run;
end $$;

-- A run's conflicts, the open holds on its bases and its agent's proposals, in one request.
create or replace function kbfs_api.run_log(p_run text, p_all boolean) returns json
language plpgsql stable set timezone = 'UTC' as $$
begin
    return json_build_object(
        'proposals', kbfs.proposal_news(kbfs.require_run(p_run)),
        'conflicts', (select json_agg(c order by c.id)
                      from kbfs_api.conflicts(null, null, p_run, p_all) c),
        'holds', (select json_agg(h order by h.id)
                  from kbfs.run_bases p join kbfs.bases b on b.id = p.base_id,
                       kbfs_api.holds(null, b.name, null, false) h
                  where p.run_id = p_run and p.snapshot is null));
end $$;

-- Everything for a run's report, in one request. With p_finishes, it first ends the run.
create or replace function kbfs_api.summary(p_run text, p_finishes boolean) returns json
language plpgsql set timezone = 'UTC' as $$
begin
    if p_finishes then
        perform kbfs_api.finish_run(p_run);
    end if;
    return json_build_object(
        'report', kbfs.report(p_run),
        'proposals', (select json_agg(p order by p.id)
                      from kbfs_api.proposals(null, null, p_run, false) p),
        'conflicts', (select json_agg(c order by c.id)
                      from kbfs_api.conflicts(null, null, p_run, true) c),
        'holds', (select json_agg(h order by h.id) from kbfs_api.holds(null, null, p_run, false) h));
end $$;

-- The counts for a monitor. Each reads a partial index of the open rows, so the cost does not grow
-- with the store. An agent counts only its own runs and proposals, and the conflicts and holds of its
-- bases. Only the owner counts webhooks.
create or replace function kbfs_api.metrics()
returns table (live_runs bigint, open_conflicts bigint, oldest_conflict_seconds float,
               open_holds bigint, oldest_hold_seconds float, commits json, used json, quotas json,
               open_proposals bigint, oldest_proposal_seconds float,
               failing_webhooks bigint, oldest_undelivered_seconds float)
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_sees_all constant boolean := v_caller is null and (kbfs.token()).id is null;
    v_bases constant bigint[] := array(
        select id from kbfs.bases where not v_sees_all and kbfs.may_read(id));
begin
    return query select * from
        (select count(*) from kbfs.runs r
         where state = 'running' and mode <> 'command'
           and (v_sees_all or agent_id = coalesce(v_caller, agent_id) and kbfs.token_covers(r))) r,
        (select count(*), greatest(extract(epoch from now() - min(at)), 0)::float
         from kbfs.conflicts
         where state in ('open', 'overwrote') and (v_sees_all or base_id = any(v_bases))) c,
        (select count(*), greatest(extract(epoch from now() - min(at)), 0)::float
         from kbfs.holds
         where state = 'open' and (v_sees_all or base_id = any(v_bases))) h,
        (select coalesce(json_object_agg(name, revision order by name), '{}'),
                json_object_agg(name, kbfs.used(id) order by name),
                json_object_agg(name, quota order by name) filter (where quota is not null)
         from kbfs.bases
         where v_sees_all or id = any(v_bases)) b,
        (select count(*), greatest(extract(epoch from now() - min(at)), 0)::float
         from kbfs.proposals
         where state = 'open' and (v_sees_all or base_id = any(v_bases))
           and agent_id = coalesce(v_caller, agent_id)) p,
        (select count(*) filter (where failures > 0), coalesce(max(kbfs.seconds_behind(w)), 0)
         from kbfs.webhooks w where kbfs.sees_all()) w;
end $$;
