-- The rights and planner settings of the functions. This file must be applied last.
--
-- Every function of kbfs_api runs as the owner, with a search path that no caller can write to. Their
-- statements are index probes, so one generic plan serves all calls. Sequential scans are off,
-- because a plan that was made while a table was small stays in use after the table has grown.
do $$
declare
    v_function regprocedure;
begin
    for v_function in select oid from pg_proc where pronamespace = 'kbfs_api'::regnamespace loop
        execute format(
            'alter function %s security definer set search_path = pg_catalog, pg_temp '
            'set jit = off set enable_seqscan = off set plan_cache_mode = force_generic_plan',
            v_function);
    end loop;
end $$;

-- These have optional filters, so the best plan depends on the call.
alter function kbfs_api.conflicts set plan_cache_mode = force_custom_plan;
alter function kbfs_api.runs set plan_cache_mode = force_custom_plan;
alter function kbfs_api.history set plan_cache_mode = force_custom_plan;
alter function kbfs_api.holds set plan_cache_mode = force_custom_plan;
alter function kbfs_api.proposals set plan_cache_mode = force_custom_plan;

-- These take the first few rows of an index. A plan for a small table would sort all the rest.
alter function kbfs_api.events set enable_bitmapscan = off;
alter function kbfs_api.entries_in set enable_bitmapscan = off set enable_sort = off;
alter function kbfs.number_events set enable_bitmapscan = off set enable_seqscan = off set jit = off;
alter function kbfs.prune_events set enable_bitmapscan = off set enable_seqscan = off set jit = off;
alter function kbfs.seconds_behind set enable_bitmapscan = off set enable_seqscan = off set jit = off;

-- These sort and add up long postings.
alter function kbfs_api.ranked set work_mem = '64MB';
alter function kbfs_api.sifted_by_index set work_mem = '64MB';

-- Its answer would otherwise pass through a temporary file.
alter function kbfs_api.sifted set work_mem = '32MB' set enable_bitmapscan = off;

revoke all on schema kbfs, kbfs_api from public;
-- Use of the schema is the gate; it is granted to each credential.
grant execute on all functions in schema kbfs_api to public;
