-- Upkeep: what is due, who is at work on it, and what is behind. kbfs/upkeep does the work.
--
-- Whoever wants a turn at a job on a base claims that row of kbfs.upkeep for a short time, and renews
-- the claim while it works. So one that dies or hangs loses it, and no session holds a lock.

-- Claims the job on the base that has waited longest, of those that are free, and gives that base.
-- UpkeepClaim in store/messages.py has the fields. A repeat of the call finds its own claim.
create or replace function kbfs.claim_upkeep(p_job text, p_claim text, p_terms jsonb) returns bigint
language plpgsql as $$
declare
    v_bases constant bigint[] := array(select jsonb_array_elements_text(p_terms -> 'bases'));
    v_base bigint;
begin
    -- A claim that a crash loses only lets somebody else have a turn.
    set local synchronous_commit = off;
    insert into kbfs.upkeep (base_id, job) select unnest(v_bases), p_job order by 1
    on conflict do nothing;
    select base_id into v_base from kbfs.upkeep
    where base_id = any(v_bases) and job = p_job
      and (claim = p_claim or due_at <= now() or claim is null and (p_terms -> 'insists')::boolean)
    order by claim is distinct from p_claim, due_at, base_id limit 1 for update skip locked;
    update kbfs.upkeep
    set claim = p_claim, due_at = now() + make_interval(secs => (p_terms -> 'seconds')::float),
        served_at = case when (p_terms -> 'is_server')::boolean then now() else served_at end
    where base_id = v_base and job = p_job;
    return v_base;
end $$;

create or replace function kbfs.renew_upkeep(p_base bigint, p_claim text, p_seconds float)
returns boolean language plpgsql as $$
begin
    set local synchronous_commit = off;
    update kbfs.upkeep set due_at = now() + make_interval(secs => p_seconds)
    where base_id = p_base and claim = p_claim;
    return found;
end $$;

-- Ends a turn (UpkeepEnd in store/messages.py). After a failure, the pause is a minute or more, and
-- doubles with each further one up to an hour.
create or replace function kbfs.end_upkeep(p_base bigint, p_claim text, p_end jsonb) returns void
language plpgsql as $$
begin
    set local synchronous_commit = off;
    update kbfs.upkeep u
    set claim = null, error = left(e.error, 1000),
        failures = case when e.error is null then 0 else u.failures + 1 end,
        done_at = case when e.is_done then now() else u.done_at end,
        due_at = now() + make_interval(secs => greatest(
            e.seconds, case when e.error is not null then least(60 << least(u.failures, 6), 3600) end))
    from jsonb_to_record(p_end) as e(is_done boolean, error text, seconds float)
    where u.base_id = p_base and u.claim = p_claim;
end $$;

-- A server that lives claims the recovery of the store several times a minute.
create or replace function kbfs.is_served() returns boolean language sql stable as $$
    select exists (select from kbfs.upkeep where base_id = 0 and served_at > now() - interval '1 minute')
$$;

-- The bases that need an index, or whose index has enough waiting to be worth a step.
create or replace function kbfs.due_for_index() returns setof bigint language sql stable as $$
    select b.id from kbfs.bases b left join kbfs.indexes i on i.base_id = b.id
    where case when i.base_id is null then kbfs.documents_until_index(b) = 0 else
        (select sum(greatest(size, 4096)) >= 131072 from (
            (select size from kbfs.index_queue where base_id = b.id limit 32) union all
            (select size from kbfs.history where base_id = b.id and revision > i.revision limit 32)) w)
        end
$$;

-- When a base's next gc is due: after a day, or after an hour if it keeps less than a week.
create or replace function kbfs.next_gc(b kbfs.bases) returns timestamptz language sql stable as $$
    select coalesce((select done_at from kbfs.upkeep where base_id = b.id and job = 'gc'), b.created_at)
           + case when kbfs.retention_in_force(b) < interval '7 days' then interval '1 hour'
                  else interval '1 day' end
$$;

-- The bases that are due, and 0 if the store has events that are older than p_seconds.
create or replace function kbfs.due_for_gc(p_seconds bigint) returns setof bigint
language sql stable as $$
    select id from kbfs.bases b where kbfs.next_gc(b) <= now()
    union all
    select 0 where least((select at from kbfs.events
                          where number > (select pruned from kbfs.numbering) order by number limit 1),
                         (select at from kbfs.new_events order by serial limit 1))
                   < now() - make_interval(secs => p_seconds)
$$;

create or replace function kbfs.lapsed_runs() returns setof kbfs.runs language sql stable as $$
    select * from kbfs.runs
    where state = 'running' and greatest(renewed_at, pg_postmaster_start_time()) + lease < now()
$$;

create or replace function kbfs.is_due_for_recovery() returns boolean language sql stable as $$
    select exists (select from kbfs.lapsed_runs())
$$;

-- The owner has asked for gc. That puts the retention in force, and counts as the job's turn.
create or replace function kbfs.start_gc(p_base bigint) returns void language sql as $$
    update kbfs.bases set gc_waits_until = null where id = p_base and gc_waits_until is not null;
    insert into kbfs.upkeep (base_id, job, done_at) values (p_base, 'gc', now())
    on conflict (base_id, job) do update set done_at = now(), failures = 0, error = null
$$;

-- What is behind or blocked, in one base or anywhere. Lag in model/upkeep.py explains the causes.
create or replace function kbfs.lags(p_base text)
returns table (base text, job text, cause text, about text, at timestamptz, is_stuck boolean)
language sql stable as $$
    select b.name::text, l.* from kbfs.bases b, lateral (
        select 'index', 'unindexed', n::text, null::timestamptz, false
        from kbfs_api.unindexed(b.id) n where n >= 1000 and kbfs.steps_until_index(b) is not null
        union all
        select 'recovery', 'lapsed', r.id::text, r.renewed_at, false
        from kbfs.lapsed_runs() r join kbfs.run_bases p on (p.base_id, p.run_id) = (b.id, r.id)
        union all
        select 'gc', 'unconfirmed', null, null, false where b.gc_waits_until = 'infinity'
        union all
        select 'gc', 'shortened', null, b.gc_waits_until, false
        where b.gc_waits_until > now() and isfinite(b.gc_waits_until)
        union all
        select 'gc', 'overdue', null, kbfs.next_gc(b), true
        where kbfs.retention_in_force(b) is not null
          and greatest(kbfs.next_gc(b), b.gc_waits_until) < now() - interval '7 days'
        union all
        (select 'gc', o.kind, o.id, o.at, o.at < now() - interval '1 day' from kbfs.obstacles(b.id) o
         where b.retention is not null
           and o.start_revision < (select kbfs.revision_at(b.id, now() - b.retention))
         order by o.start_revision, o.at limit 10)
        union all
        select u.job::text, 'failed', u.error, null, true from kbfs.upkeep u
        where u.base_id = b.id and u.error is not null
          and (u.job <> 'index' or b.id in (select kbfs.due_for_index()))) l
    where b.id = any(array(select id from kbfs.bases
                           where (p_base is null or name = p_base) and kbfs.is_shown(id)))
    union all
    select null, job::text, 'failed', error, null, true from kbfs.upkeep
    where base_id = 0 and error is not null and p_base is null and (kbfs.token()).bases is null
      and due_at > now() - interval '1 day'  -- or else it has not been due since
    order by 1, 2, 5
$$;
