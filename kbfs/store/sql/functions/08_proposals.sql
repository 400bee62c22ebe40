-- Proposals: the changes of a run under review, which wait for the owner's decision.
--
-- Such a run commits no steps. It sends its net change to each node, which is kept in `proposed` with
-- the proposal number 0. A checkpoint or the run's end seals those rows into a numbered proposal. To
-- approve it, the owner's client plans steps from the rows, and commits them with the decision.

-- Whether a split has taken one of these nodes to another base, or the run's proposal to make it. The
-- run still shows what it had changed there, and would propose that here again.
create or replace function kbfs.is_split_off(p_base bigint, p_run text, p_nodes uuid[]) returns boolean
language plpgsql stable as $$
begin
    return exists (
        select from unnest(p_nodes) as n(id)
        where id is not null and not exists (select from kbfs.node(p_base, n.id)) and (
            exists (select from kbfs.history h
                    where (h.base_id, h.node, h.action) = (p_base, n.id, 'erase')
                      and (select label from kbfs.runs r where r.id = h.run_id) = 'base split')
            or exists (select from kbfs.run_bases b join kbfs.proposed p using (base_id, run_id)
                       where b.run_id = p_run and b.is_carried and b.base_id <> p_base and p.node = n.id)));
end $$;

-- Stores the run's net change to some nodes; a `tail` is appended to the content. A writer is waiting
-- for each change marked `saved`, so its content is returned, and it is an error if it is not
-- allowed. Any other change that is not allowed is skipped, as in kbfs.put_journal.
create or replace function kbfs.propose(
    p_base kbfs.bases, p_run text, p_scopes uuid[], p_proposed jsonb) returns json
language plpgsql as $$
declare
    v_sum record;
begin
    if p_proposed ? 'drop' then
        delete from kbfs.proposed where ctid = any(array(
            select p.ctid from jsonb_array_elements_text(p_proposed -> 'drop') as dropped,
                lateral (select ctid from kbfs.proposed
                         where (base_id, run_id, proposal, node)
                             = (p_base.id, p_run, 0, dropped::uuid) offset 0) p));
    end if;
    with given as materialized (
        select r.*,
               case when tail is null then decode(content, 'hex')
                    else kbfs.extend(p_base.id, decode(content, 'hex'), decode(tail, 'hex'))
               end as hash,
               (select size from kbfs.blobs
                where base_id = p_base.id and hash = decode(content, 'hex'))
               + case when tail is null then 0
                      else (select size from kbfs.blobs
                            where base_id = p_base.id and hash = decode(tail, 'hex')) end as size,
               node <> p_base.root and kbfs.may_change(
                   p_base.id, p_scopes, node,
                   (origin_parent, origin_name) is not distinct from (parent, name), parent
               ) as is_allowed,
               kbfs.is_split_off(p_base.id, p_run, array[node, parent]) as is_split_off
        from jsonb_to_recordset(p_proposed -> 'put') as r(
            node uuid, kind text, origin_parent uuid, origin_name text, parent uuid, name text,
            basis bigint, path text, target_path text, content text, tail text, was text,
            appends boolean, mode integer, mtime bigint, saved boolean)
    ), stored as (
        insert into kbfs.proposed (base_id, run_id, node, kind, origin_parent, origin_name, parent,
                                   name, basis, path, target_path, content, was, appends, mode, mtime)
        select p_base.id, p_run, node, kind, origin_parent, origin_name, parent, name, basis, path,
               target_path, hash, decode(was, 'hex'), appends is true, mode, mtime
        from given where is_allowed and not is_split_off and (content is null or size is not null)
        on conflict (base_id, run_id, proposal, node) do update set
            (kind, origin_parent, origin_name, parent, name, basis, path, target_path, content, was,
             appends, mode, mtime)
            = (excluded.kind, excluded.origin_parent, excluded.origin_name, excluded.parent,
               excluded.name, excluded.basis, excluded.path, excluded.target_path, excluded.content,
               excluded.was, excluded.appends, excluded.mode, excluded.mtime)
    ), kept as (
        -- This keeps gc from versions that a later save replaces, which the run may still read.
        insert into kbfs.staged (base_id, run_id, hash)
        select p_base.id, p_run, hash from given where saved and size is not null
        on conflict do nothing
    )
    select bool_and(is_allowed) as is_allowed, bool_or(is_split_off) as is_split_off, max(size) as largest,
           bool_or(content is not null and size is null) as lacks_content,
           json_object_agg(node, json_build_object('hash', encode(hash, 'hex'), 'size', size))
               filter (where content is not null) as contents
    into v_sum from given where saved;
    if v_sum.is_split_off then
        raise 'That folder has moved to another base; write it elsewhere.' using errcode = 'KB005';
    elsif not v_sum.is_allowed then
        perform kbfs.fail_scopes();
    elsif v_sum.lacks_content then
        raise 'That document was purged; write it anew.' using errcode = 'KB005';
    end if;
    perform kbfs.check_size(p_base, v_sum.largest);
    return v_sum.contents;
end $$;

-- Makes a proposal of what a run has sent so far, and gives its id, or null if there is nothing.
create or replace function kbfs.seal(p_base bigint, p_run text, p_interrupted boolean) returns bigint
language plpgsql as $$
declare
    v_id bigint;
begin
    insert into kbfs.proposals (base_id, run_id, agent_id, interrupted, changes)
    select p_base, p_run, (select agent_id from kbfs.runs where id = p_run), p_interrupted, count(*)
    from kbfs.proposed where (base_id, run_id, proposal) = (p_base, p_run, 0) having count(*) > 0
    returning id into v_id;
    update kbfs.proposed set proposal = v_id where (base_id, run_id, proposal) = (p_base, p_run, 0);
    return v_id;
end $$;

-- When an interrupted run resumes, this returns to it the undecided proposals that recovery sealed.
create or replace function kbfs.unseal(p_run text) returns void language sql as $$
    with closed as (
        update kbfs.proposals x set state = 'resumed', closed_at = now() from kbfs.run_bases p
        where x.run_id = p_run and x.state = 'open' and x.interrupted
          and p.base_id = x.base_id and p.run_id = p_run and not p.reconciled
        returning x.base_id, x.id)
    update kbfs.proposed p set proposal = 0 from closed c
    where (p.base_id, p.run_id, p.proposal) = (c.base_id, p_run, c.id)
$$;

-- The newest proposal of a run, but for those that it has taken back.
create or replace function kbfs.last_proposal(p_base bigint, p_run text) returns bigint
language sql stable as $$
    select max(id) from kbfs.proposals where (base_id, run_id) = (p_base, p_run) and state <> 'resumed'
$$;

-- Records the owner's decision, and gives the run that made the proposal.
create or replace function kbfs.close_proposal(p_base bigint, p_run kbfs.runs, p_decision jsonb)
returns text language plpgsql as $$
declare
    v_clashed constant uuid[] := array(select jsonb_array_elements_text(p_decision -> 'clashed'));
    v_proposer text;
begin
    if p_run.agent_id is not null then
        raise 'An agent''s credential cannot decide a proposal; ask the base''s owner.'
            using errcode = 'KB002';
    end if;
    update kbfs.proposals
    set state = p_decision ->> 'state', reason = p_decision ->> 'reason',
        decider = coalesce((kbfs.token()).person, p_decision ->> 'decider'),
        decided_by = p_run.id, closed_at = now()
    where base_id = p_base and id = (p_decision -> 'proposal')::bigint and state = 'open'
    returning run_id into v_proposer;
    if not found then
        perform kbfs.fail(
            'KB005', format('Proposal %s is no longer open', p_decision -> 'proposal'),
            'LIST_PROPOSALS');
    end if;
    with left_out as (
        update kbfs.proposed set left_out = true, clashed = node = any(v_clashed)
        where (base_id, run_id, proposal) = (p_base, v_proposer, (p_decision -> 'proposal')::bigint)
          and node = any(array(select jsonb_array_elements_text(p_decision -> 'left_out')::uuid))
        returning clashed)
    update kbfs.proposals
    set (left_out, clashed) = (select count(*), count(*) filter (where x.clashed) from left_out x)
    where base_id = p_base and id = (p_decision -> 'proposal')::bigint;
    return v_proposer;
end $$;

-- An agent sees only its own proposals.
create or replace function kbfs_api.proposals(
    p_id bigint, p_base text, p_run text, p_all boolean, p_before bigint default null,
    p_limit integer default null)
returns table (id bigint, base text, run text, agent text, state text, interrupted boolean,
               changes bigint, at timestamptz, decided_by text, decider text, reason text,
               continued_in bigint, earlier_runs text[],
               left_out bigint, left_paths text[], clashed bigint)
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
begin
    return query select * from (
        select p.id, b.name::text, p.run_id::text, r.author, p.state, p.interrupted, p.changes, p.at,
               p.decided_by::text, p.decider, p.reason, p.continued_in, p.earlier_runs, p.left_out,
               array(select x.path from kbfs.proposed x
                     where p.left_out > 0 and x.left_out
                       and (x.base_id, x.run_id, x.proposal) = (p.base_id, p.run_id, p.id)
                     order by x.path collate "C" limit 20),
               p.clashed
        from kbfs.proposals p
        join kbfs.bases b on b.id = p.base_id
        join kbfs.runs r on r.id = p.run_id
        where (p_id is null or p.id = p_id) and (p_base is null or b.name = p_base)
          and (p_run is null or p.run_id = p_run) and (p_all or p.state = 'open')
          and (v_caller is null or p.agent_id = v_caller) and kbfs.may_read(p.base_id)
          and (p_before is null or p.id < p_before)
        order by p.id desc limit p_limit) newest order by 1;
end $$;

-- The proposals that a run tells its agent about: of the agent's last 20, those that are open or were
-- decided in the past week.
create or replace function kbfs.proposal_news(p_run kbfs.runs) returns json
language plpgsql stable as $$
begin
    return (
        select json_agg(told order by told.id)
        from (select * from kbfs.proposals where agent_id = p_run.agent_id and state <> 'continued'
              order by id desc limit 20) p,
             kbfs_api.proposals(p.id, null, null, true) told
        where (p.state = 'open' or p.state <> 'resumed' and p.closed_at > now() - interval '7 days')
          and exists (select from kbfs.run_bases
                      where base_id = p.base_id and run_id = p_run.id and snapshot is null));
end $$;

-- A proposal's changes, after the new folders of the earlier proposals that its run has made or gone on
-- from, which those changes may need. If p_proposal is 0, the changes are those that p_run has yet to
-- seal. If it is null, it gives the changes of all runs, live ones too.
create or replace function kbfs_api.proposed(p_base bigint, p_proposal bigint, p_run text default null)
returns table (proposal bigint, node text, kind text, origin_parent text, origin_name text,
               parent text, name text, basis bigint, path text, target_path text, content text,
               size bigint, was text, was_size bigint, appends boolean, mode integer, mtime bigint,
               left_out boolean, clashed boolean)
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_run constant text := case when p_proposal = 0 then p_run else (
        select run_id from kbfs.proposals where base_id = p_base and id = p_proposal) end;
begin
    perform kbfs.require_read(p_base);
    return query
        select p.proposal, p.node::text, p.kind::text, p.origin_parent::text, p.origin_name::text,
               p.parent::text, p.name::text, p.basis, p.path, p.target_path, encode(p.content, 'hex'),
               (select b.size from kbfs.blobs b where b.base_id = p_base and b.hash = p.content),
               encode(p.was, 'hex'),
               (select b.size from kbfs.blobs b where b.base_id = p_base and b.hash = p.was),
               p.appends, p.mode, p.mtime, p.left_out, p.clashed
        from (select x.* from (select e.run_id, e.id from kbfs.proposals e
                               where e.base_id = p_base and e.run_id = v_run
                               union select e.run_id, e.id from kbfs.drafts_shown(p_base, v_run) e) e
              join kbfs.proposed x on (x.base_id, x.run_id, x.proposal) = (p_base, e.run_id, e.id)
              where (e.id < p_proposal or p_proposal = 0)
                and x.kind = 'folder' and x.origin_parent is null
              union all
              select * from kbfs.proposed x
              where (x.base_id, x.run_id, x.proposal) = (p_base, v_run, p_proposal)
              union all
              select * from kbfs.proposed x where x.base_id = p_base and p_proposal is null) p
        where v_caller is null or v_caller = (select agent_id from kbfs.runs where id = p.run_id)
        order by nullif(p.proposal, 0);
end $$;
