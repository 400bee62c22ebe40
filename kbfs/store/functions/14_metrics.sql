-- What a monitor asks for. Each part reads an index of only the open rows, so the cost does not
-- grow with documents, history, or what has ended. An agent counts its own runs and its bases' logs.
create or replace function kbfs_api.metrics()
returns table (live_runs bigint, open_conflicts bigint, oldest_conflict_seconds float,
               open_holds bigint, oldest_hold_seconds float, commits json)
language plpgsql stable as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_bases constant bigint[] := array(select base_id from kbfs.links where agent_id = v_caller);
begin
    return query select * from
        (select count(*) from kbfs.runs
         where state = 'running' and mode <> 'command'
           and (v_caller is null or agent_id = v_caller)) r,
        (select count(*), greatest(extract(epoch from now() - min(at)), 0)::float
         from kbfs.conflicts
         where state in ('open', 'overwrote') and (v_caller is null or base_id = any(v_bases))) c,
        (select count(*), greatest(extract(epoch from now() - min(at)), 0)::float
         from kbfs.holds
         where state = 'open' and (v_caller is null or base_id = any(v_bases))) h,
        (select coalesce(json_object_agg(name, revision order by name), '{}') from kbfs.bases
         where v_caller is null or id = any(v_bases)) b;
end $$;
