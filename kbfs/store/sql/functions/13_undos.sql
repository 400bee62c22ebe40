-- The record of what each undo has taken back, and what it has left.

-- Records an undo, in the commit that has its steps. Its label names the undone run.
create or replace function kbfs.record_undo(p_base bigint, p_run kbfs.runs, p_undo jsonb) returns void
language plpgsql as $$
declare
    v_undone constant text := substring(p_run.label from '^undo ([0-9a-f]{16})$');
begin
    if v_undone is null or p_run.mode <> 'command' then
        raise 'This run is no undo.' using errcode = 'KB002';
    end if;
    insert into kbfs.undos (base_id, run_id, undone, tried, left_nodes, reasons)
    select p_base, p_run.id, v_undone,
           case when p_undo ? 'tried' then array(
               select distinct n.id from jsonb_array_elements_text(p_undo -> 'tried') as id(given),
                                         kbfs.node(p_base, given::uuid) n) end,
           coalesce(array_agg(n.id), '{}'), coalesce(array_agg(l.value::kbfs.undo_reason), '{}')
    from jsonb_each_text(p_undo -> 'left') l, kbfs.node(p_base, l.key::uuid) n;
end $$;

-- The undos of a run, those of these undos, and so on, oldest first. The store cannot tell whether an
-- undo did what it says, so only its own agent relies on the word of an agent's.
create or replace function kbfs_api.undos(p_base bigint, p_run text)
returns table (run text, undone text, author text, at timestamptz, is_trusted boolean, tried text[],
               left_nodes text[], reasons text[])
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_until constant timestamptz := (select s.at from kbfs.snapshots s where s.id = p_base);
begin
    select base into p_base from kbfs.require_seen(p_base);
    return query
        with recursive chain as (
            select u.run_id from kbfs.undos u where u.base_id = p_base and u.undone = p_run
            union
            select u.run_id from chain c join kbfs.undos u on u.base_id = p_base and u.undone = c.run_id
        )
        select u.run_id::text, u.undone::text, r.author, r.started_at,
               r.agent_id is null or r.agent_id is not distinct from v_caller,
               u.tried::text[], u.left_nodes::text[], u.reasons::text[]
        from chain c join kbfs.undos u on (u.base_id, u.run_id) = (p_base, c.run_id)
        join kbfs.runs r on r.id = u.run_id
        where v_until is null or r.ended_at <= v_until
        order by r.started_at, r.id;
end $$;
