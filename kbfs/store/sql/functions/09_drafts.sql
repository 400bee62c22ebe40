-- Drafts: the waiting proposals of an agent whose runs go on from them. run/drafts.py explains it.
--
-- No open proposal changes. A run joins the waiting ones and its own changes into a new one, and the
-- old ones close in the same commit. That fails if the owner has decided one of them meanwhile.

-- The proposals that a run would go on from now, the oldest first.
create or replace function kbfs_api.drafts(p_run text, p_base bigint) returns setof bigint
language plpgsql stable as $$
declare
    v_run constant kbfs.runs := kbfs.require_run(p_run);
begin
    perform kbfs.require_read(p_base);
    return query
        select x.id from kbfs.run_bases p, kbfs.proposals x
        where (p.base_id, p.run_id) = (p_base, p_run) and p.continues
          and x.state = 'open' and x.base_id = p_base and x.agent_id = v_run.agent_id
        order by x.id;
end $$;

-- The proposals that a run may have been shown, if it goes on from its agent's.
create or replace function kbfs.drafts_shown(p_base bigint, p_run text) returns setof kbfs.proposals
language sql stable as $$
    select x.* from kbfs.run_bases p join kbfs.runs r on r.id = p.run_id
    join kbfs.proposals x on (x.agent_id, x.base_id) = (r.agent_id, p_base)
    where (p.base_id, p.run_id) = (p_base, p_run) and p.continues
      and (x.state = 'open' or x.closed_at >= r.started_at)
$$;

-- Closes the proposals p_joined, of which the run has just made p_new. They must be all the others
-- that wait, so of two runs that end at once, the second takes in the first's. The caller holds the
-- base's lock.
create or replace function kbfs.join_drafts(p_base bigint, p_run text, p_joined jsonb, p_new bigint)
returns void language plpgsql as $$
declare
    v_ids bigint[];
    v_runs text[];
begin
    with closed as (
        update kbfs.proposals set state = 'continued', continued_in = p_new, closed_at = now()
        where base_id = p_base and id = any(array(select kbfs_api.drafts(p_run, p_base)))
          and id is distinct from p_new and state = 'open'
        returning id, earlier_runs || run_id::text collate "default" as runs)
    select array(select id from closed order by id),
           array(select distinct run from closed, unnest(runs) as run where run <> p_run order by 1)
    into v_ids, v_runs;
    if to_jsonb(v_ids) <> p_joined then
        raise 'The proposals changed meanwhile.' using errcode = 'KB001';
    end if;
    update kbfs.proposals set earlier_runs = case id when p_new then v_runs else '{}' end
    where base_id = p_base and id = any(v_ids || p_new);
    -- A change that is carried over is kept once, or each turn would store the whole draft again.
    delete from kbfs.proposed where ctid = any(array(
        select o.ctid from kbfs.proposals x
        join kbfs.proposed o on (o.base_id, o.run_id, o.proposal) = (p_base, x.run_id, x.id),
        lateral (select from kbfs.proposed n
                 where (n.base_id, n.run_id, n.proposal, n.node) = (p_base, p_run, p_new, o.node)
                   and (n.path, n.target_path, n.parent, n.content, n.was, n.mode) is not distinct from
                       (o.path, o.target_path, o.parent, o.content, o.was, o.mode) offset 0) same
        where x.base_id = p_base and x.id = any(v_ids)));
end $$;
