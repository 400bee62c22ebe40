-- Starting, renewing and ending runs.
--
-- A run holds a lease, which it renews as it polls. If the lease expires, the next recovery marks the
-- run interrupted, and turns its journal into a hold. A run that was only paused then resumes.

-- The author of a command. The owner may give any name, but a person's token signs with its own. An
-- approval names the proposal's agent too.
create or replace function kbfs.author_for(p_person text, p_details jsonb) returns text
language plpgsql stable as $$
declare
    v_proposal constant text := substring(
        p_details ->> 'label' from '^proposals approve (\d{1,18})(?: and \d+ more)?$');
begin
    if p_person is null then
        return p_details ->> 'author';
    end if;
    return coalesce(
        (select format('%s (approved by %s)', a.name, p_person)
         from kbfs.proposals p join kbfs.agents a on a.id = p.agent_id
         where p.id = v_proposal::bigint and kbfs.token_allows(p.base_id, 'owner')),
        p_person);
end $$;

-- A base as it stood when a run began, with the terms of its agent's link.
create or replace function kbfs.base_in_run(p_part kbfs.run_bases, p_agent bigint) returns jsonb
language plpgsql stable as $$
begin
    if p_part.snapshot is not null then
        return kbfs.snapshot_json(p_part.snapshot) || jsonb_build_object('alias', (
            select alias from kbfs.links where base_id = p_part.base_id and agent_id = p_agent));
    end if;
    return (
        select kbfs.base_json(b, n, p_part.start_revision, p_part.read_only) || jsonb_build_object(
            'alias', l.alias, 'review', p_part.review, 'continues', p_part.continues,
            'scopes', kbfs.scopes_json(l),
            'room', (select kbfs.room(b, r, p_part.grown) from kbfs.runs r where r.id = p_part.run_id))
        from kbfs.bases b left join kbfs.links l on l.base_id = b.id and l.agent_id = p_agent,
             kbfs.node(b.id, b.root) n
        where b.id = p_part.base_id);
end $$;

-- Whether the caller may see a base as this run does.
create or replace function kbfs.may_go_on(p_part kbfs.run_bases) returns boolean language sql stable as $$
    select case when p_part.snapshot is null then kbfs.may_read(p_part.base_id)
                else kbfs.may_see(p_part.snapshot) end
$$;

-- Starts a run, and gives its bases. With the array p_bases it is a command on those bases, and
-- otherwise an agent's turn on all its linked ones. A person may start a conversation, on the bases
-- in which they have a role. With p_machine it also recovers dead runs.
create or replace function kbfs_api.start_run(
    p_run text, p_agent text, p_bases jsonb, p_details jsonb, p_machine text default null)
returns json language plpgsql as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_client constant integer := p_details -> 'client';
    v_token constant kbfs.tokens := kbfs.token();
    v_rests_after constant float := p_details ->> 'rests_after';
    v_person constant text := case when p_bases is null then v_token.person end;
    v_agent kbfs.agents;
    v_run kbfs.runs;
begin
    perform kbfs.require_client(v_client);
    if v_token.person is not null and (p_agent is not null
                                       or p_bases is null and v_rests_after is null) then
        raise 'A person''s token cannot start an agent''s run; use a token of that agent.'
            using errcode = 'KB002';
    end if;
    if p_agent is not null or v_caller is not null then
        select * into v_agent from kbfs.agents
        where (v_caller is null or id = v_caller) and (p_agent is null or name = p_agent);
        if not found and v_caller is not null then
            raise 'This credential belongs to another agent; use that agent''s name.'
                using errcode = 'KB002';
        elsif not found then
            perform kbfs.fail(
                'KB005', format('There is no agent "%s"', p_agent),
                'CREATE_AGENT', json_build_object('agent', p_agent));
        end if;
    end if;
    if v_person is not null then
        p_bases := (select jsonb_agg(b ->> 'name') from kbfs_api.own_bases() b);
        if p_bases is null then
            raise '% has a role in no base; ask an owner for one.', v_person using errcode = 'KB005';
        end if;
    elsif p_bases is not null then
        perform kbfs.require_base(jsonb_array_elements_text(p_bases));
    elsif v_agent.id is null then
        raise 'This token is the owner''s, so name the agent whose run it is.' using errcode = 'KB005';
    elsif not exists (select from kbfs.links
                      where agent_id = v_agent.id and kbfs.token_allows(base_id, 'viewer')) then
        perform kbfs.fail(
            'KB005', format('Agent "%s" has no bases', v_agent.name),
            'LINK', json_build_object('agent', v_agent.name));
    else
        perform kbfs.check_folders(v_agent.id);
    end if;
    insert into kbfs.runs (id, agent_id, author, mode, label, process, lease, client, token, person)
    values (p_run, v_agent.id, coalesce(v_agent.name, kbfs.author_for(v_token.person, p_details)),
            p_details ->> 'mode', p_details ->> 'label', p_details ->> 'process',
            make_interval(secs => least((p_details -> 'lease')::float, 86400)), v_client, v_token.id,
            v_person)
    on conflict do nothing;
    if found then
        if v_rests_after is not null then
            insert into kbfs.conversations (run_id, rests_after, forget_at)
            values (p_run, make_interval(secs => least(v_rests_after, 86400)), kbfs.day_to_forget());
        end if;
        -- This lock makes gc either see the run, or move its horizon before the run reads revisions.
        perform from kbfs.bases
        where name = any(array(select jsonb_array_elements_text(p_bases)))
           or id = any(array(select base_id from kbfs.links where agent_id = v_agent.id))
        for key share;
        insert into kbfs.run_bases (base_id, run_id, start_revision, read_only, review, continues,
                                    snapshot, pinned, pinned_at)
        select b.id, p_run, b.revision, l.read_only or v_token.read_only is true or s.id is not null,
               l.review and p_bases is null and s.id is null,
               l.continues and p_bases is null and s.id is null, s.id, s.revision, s.at
        from kbfs.links l join kbfs.bases b on b.id = l.base_id
        left join kbfs.snapshots s on s.id = l.snapshot
        where l.agent_id = v_agent.id and (p_bases is null or p_bases ? b.name)
          and kbfs.token_allows(b.id, 'viewer')
        union all
        select b.id, p_run, b.revision, not kbfs.token_allows(b.id, 'editor'), false, false,
               null, null, null
        from kbfs.bases b where v_agent.id is null
            and b.name = any(array(select jsonb_array_elements_text(p_bases)));
    end if;
    v_run := kbfs.require_run(p_run);
    return json_build_object(
        'running', case when p_machine is not null then
            kbfs_api.recover('{}', p_machine) -> 'running' end,
        'bases', (select json_agg(b order by coalesce(b ->> 'alias', b ->> 'name') collate "C")
                  from kbfs.run_bases p, kbfs.base_in_run(p, v_run.agent_id) b
                  where p.run_id = p_run and kbfs.may_go_on(p)));
end $$;

-- Resumes an interrupted run, and returns its held journal to it. `lost_lease` stays set, so listing
-- safety will hold its deletions.
create or replace function kbfs.resume(p_run text) returns void language plpgsql as $$
begin
    update kbfs.runs set state = 'running', ended_at = null, renewed_at = now()
    where id = p_run and state = 'interrupted';
    if not found then
        return;
    elsif exists (
        select from kbfs.run_bases p join kbfs.bases b on b.id = p.base_id
        where p.run_id = p_run and not p.reconciled and p.start_revision < b.pruned) then
        raise 'This run was away so long that its basis was pruned; start a new one.'
            using errcode = 'KB002';
    end if;
    update kbfs.holds h set state = 'resumed', closed_at = now() from kbfs.run_bases p
    where h.run_id = p_run and h.state = 'open'
      and p.base_id = h.base_id and p.run_id = p_run and not p.reconciled;
    perform kbfs.unseal(p_run);
end $$;

-- The revision and the terms of each base that the run may still use, by a link or by a role. A run
-- loses a base when its link is pinned to something earlier than it sees.
create or replace function kbfs.links_of(p_run kbfs.runs)
returns table (base bigint, revision bigint, read_only boolean, max_size bigint, rules json,
               scopes json, room bigint)
language plpgsql stable as $$
begin
    return query
        select coalesce(p.snapshot, b.id), coalesce(p.pinned, b.revision),
               p.read_only or coalesce(l.read_only or l.review and not p.review, m.role = 'viewer'),
               b.max_size, case when p.snapshot is null then kbfs.rules_json(b) end,
               kbfs.scopes_json(l), case when p.snapshot is null then kbfs.room(b, p_run, p.grown) end
        from kbfs.run_bases p
        join kbfs.bases b on b.id = p.base_id
        left join kbfs.links l on l.base_id = p.base_id and l.agent_id = p_run.agent_id
        left join kbfs.members m on m.base_id = p.base_id and m.person = p_run.person
        where p.run_id = p_run.id and not p.is_carried
          and (l.agent_id is not null or m.person is not null) and kbfs.link_shows(l, p.snapshot);
end $$;

-- Gives the run's links. It renews the lease only once an eighth of it has passed, so most polls
-- write nothing.
create or replace function kbfs_api.poll_links(p_run text)
returns table (base bigint, revision bigint, read_only boolean, max_size bigint, rules json,
               scopes json, room bigint)
language plpgsql as $$
declare
    v_run constant kbfs.runs := kbfs.require_run(p_run);
    v_token constant text := (kbfs.token()).id;
begin
    if v_token <> v_run.token then
        update kbfs.runs set token = v_token where id = p_run;
    end if;
    if v_run.state = 'interrupted' then
        perform kbfs.resume(p_run);
    elsif v_run.state = 'running' and v_run.renewed_at + v_run.lease / 8 < now() then
        -- A renewal need not be durable, as a restart or a failover extends every lease.
        set local synchronous_commit = off;
        update kbfs.runs set renewed_at = now() where id = p_run;
    end if;
    return query select * from kbfs.links_of(v_run);
end $$;

-- Ends a run. A journal that was not reconciled may be incomplete, so it is held. Under review, the
-- run's changes become a proposal that is marked interrupted.
create or replace function kbfs.end_run(p_run text, p_state text) returns void language plpgsql as $$
declare
    v_base bigint;
begin
    update kbfs.runs set state = p_state, ended_at = now() where id = p_run and state = 'running';
    if not found then
        return;
    end if;
    for v_base in
        update kbfs.run_bases set lost_lease = true where run_id = p_run and not reconciled
        returning base_id
    loop
        perform kbfs.open_hold(v_base, p_run, 'interrupted'), kbfs.seal(v_base, p_run, true);
    end loop;
end $$;

create or replace function kbfs_api.finish_run(p_run text) returns void language plpgsql as $$
begin
    perform kbfs.require_run(p_run), kbfs.resume(p_run), kbfs.end_run(p_run, 'finished');
    update kbfs.run_bases set outcome = null where run_id = p_run;
    delete from kbfs.staged where run_id = p_run;
end $$;

-- The net effect of a run, on the bases that the caller may read. An agent gets only its own runs'.
create or replace function kbfs.report(p_run text) returns json language plpgsql stable as $$
begin
    if kbfs.caller() is not null or not exists (select from kbfs_api.runs(p_run, null, null, null)) then
        perform kbfs.require_run(p_run);
    end if;
    return (
        with touched as (
            select p.base_id, b.name as base, h.*, n.live, n.size, n.kind,
                   n.maker is not distinct from p_run as own, n.written_by
            from kbfs.run_bases p join kbfs.bases b on b.id = p.base_id,
                 lateral (select node, bool_or(wrote) as wrote, min(revision) as first,
                                 bool_or(action = 'change' and old_parent is not null) as moved,
                                 bool_or(action = 'delete') as deleted
                          from kbfs.history where base_id = p.base_id and run_id = p_run
                          group by node) h,
                 kbfs.node(p.base_id, h.node) n
            where p.run_id = p_run and kbfs.may_read(p.base_id)
        )
        select json_build_object(
            'run', p_run,
            'written', count(*) filter (where wrote and (live or not own)),
            'renamed', count(*) filter (where moved and not own),
            'deleted', count(*) filter (where deleted and not own and kind <> 'folder'),
            'truncated', coalesce(json_agg(base || '/' || kbfs.path_of(base_id, node)) filter (
                where wrote and live and size = 0 and written_by = p_run
                  and (select a.size > 0 from kbfs.as_of(base_id, node, first - 1) a)), '[]'))
        from touched);
end $$;

-- Interrupts the runs whose leases have expired, and those in p_dead, and lists those still running
-- on p_machine. After a server's restart or a failover, each run gets a whole lease to renew in.
create or replace function kbfs_api.recover(p_dead text[], p_machine text) returns json
language plpgsql as $$
declare
    v_caller constant bigint := kbfs.caller();
    -- On a promoted standby, the time of the old primary's last commit. Elsewhere it is null.
    v_failed constant timestamptz := pg_last_xact_replay_timestamp();
    v_run text;
    v_ended text[] := '{}';
begin
    -- A standby started long ago, and only a superuser can see when it was promoted. So the new
    -- lease counts from the first recovery here, which also keeps it from being given twice.
    update kbfs.runs set renewed_at = now() where id = any(array(
        select id from kbfs.runs
        where state = 'running' and (v_caller is null or agent_id = v_caller)
          and v_failed between renewed_at and renewed_at + lease
        for no key update skip locked));
    for v_run in
        select id from kbfs.runs r
        where state = 'running' and (v_caller is null or agent_id = v_caller)
          and (id = any(p_dead) or greatest(renewed_at, pg_postmaster_start_time()) + lease < now())
          and kbfs.token_covers(r)
        order by id for no key update skip locked
    loop
        perform kbfs.end_run(v_run, 'interrupted');
        v_ended := v_ended || v_run;
    end loop;
    perform kbfs.forget_requests();
    -- The caller can tell which of these have died, though their leases are not over.
    return json_build_object('ended', v_ended, 'running', (
        select json_object_agg(id, process) from kbfs.runs r
        where state = 'running' and starts_with(process, p_machine)
          and (v_caller is null or agent_id = v_caller) and kbfs.token_covers(r)));
end $$;
