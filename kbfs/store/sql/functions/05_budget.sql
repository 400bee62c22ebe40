-- The budget: how much each base stores, and the quotas on that.
--
-- Triggers keep the count, so it stays true whoever inserts, changes or deletes a row. The quotas are
-- checked by the two calls through which a client adds rows, commit and stage. Each does its work
-- first, and is rolled back with the error KB008 if that has added too much.
--
-- A full base must still let a run delete and end, and a deletion adds rows too: to the journal, to a
-- proposal, or to the conflicts. Such changes draw on a reserve, which is enough to delete every
-- document. It is filled by each write that fits, so no loop gets further than one reserve.

-- Counting

-- Adds to a base's use. It takes any of the base's rows that is free, or makes another. So it never
-- waits, and cannot be part of a deadlock, whatever locks its caller holds.
create or replace function kbfs.add_use(p_base bigint, p_bytes bigint) returns void
language plpgsql as $$
begin
    update kbfs.usage set bytes = bytes + p_bytes where base_id = p_base and slot = (
        select slot from kbfs.usage where base_id = p_base limit 1 for no key update skip locked);
    if not found then
        insert into kbfs.usage (base_id, bytes) values (p_base, p_bytes);
    end if;
    perform set_config('kbfs.grown', (kbfs.grown() + p_bytes)::text, true);
end $$;

-- What this transaction has added since kbfs.start_charging.
create or replace function kbfs.grown() returns bigint language sql as $$
    select coalesce(nullif(current_setting('kbfs.grown', true), ''), '0')::bigint
$$;

-- What a row of each table counts for. The fixed part stands for the row with its indexes. That of the
-- history also stands for the node and the event, and that of the journal pays for the history ahead.
-- A migration that comes with other weights must empty kbfs.usage, to have all counted again.
do $do$
declare
    v record;
    v_selects text[] := '{}';
begin
    for v in select * from (values
        ('blobs', '256 + coalesce(40 * cardinality(parts), size)'),
        ('staged', '256'),
        ('history', '1024'),
        ('journal', '1024 + octet_length(entry::text)'),
        ('conflicts', '1024 + octet_length(concat(path, target))'),
        ('proposed', '1024 + octet_length(concat(path, target_path, origin_name)) '
                     '+ coalesce(length(was), 0)'),
        ('tracked', '256 + octet_length(path) + coalesce(length(content), 0)')) as w(name, weight)
    loop
        v_selects := v_selects || format('select base_id, (%s)::bigint as bytes from kbfs.%I',
                                         v.weight, v.name);
        execute format($f$
            create or replace function kbfs.count_%1$s() returns trigger language plpgsql as $$
            begin
                if tg_op = 'INSERT' then
                    perform kbfs.add_use(base_id, sum(%2$s)::bigint) from added group by base_id;
                elsif tg_op = 'DELETE' then
                    perform kbfs.add_use(base_id, -sum(%2$s)::bigint) from removed group by base_id;
                else
                    perform kbfs.add_use(base_id, sum(bytes)::bigint) from (
                        select base_id, %2$s as bytes from added
                        union all select base_id, -(%2$s) from removed) changed
                    group by base_id having sum(bytes) <> 0;
                end if;
                return null;
            end $$;
            create or replace trigger count_inserts after insert on kbfs.%1$s
                referencing new table as added execute function kbfs.count_%1$s();
            create or replace trigger count_deletes after delete on kbfs.%1$s
                referencing old table as removed execute function kbfs.count_%1$s();
            create or replace trigger count_updates after update on kbfs.%1$s
                referencing old table as removed new table as added
                execute function kbfs.count_%1$s()$f$, v.name, v.weight);
    end loop;
    execute 'create or replace view kbfs.weights as ' || array_to_string(v_selects, ' union all ');
end $do$;

-- The first count. Making the triggers has locked the tables against writers, so it misses nothing.
insert into kbfs.usage (base_id, bytes)
select base_id, sum(bytes) from kbfs.weights where not exists (select from kbfs.usage)
group by base_id;

create or replace function kbfs.used(p_base bigint) returns bigint language plpgsql stable as $$
begin
    return (select coalesce(sum(bytes), 0) from kbfs.usage where base_id = p_base);
end $$;

-- Quotas

-- The quota of one run. The commands of the owner and of people have none.
create or replace function kbfs.run_quota(b kbfs.bases, p_run kbfs.runs) returns bigint
language sql immutable as $$
    select case when p_run.agent_id is not null or p_run.person is not null then b.run_quota end
$$;

-- How much more a run may add, once it has added p_grown. It is null if there is no limit.
create or replace function kbfs.room(b kbfs.bases, p_run kbfs.runs, p_grown bigint) returns bigint
language sql stable as $$
    select least(case when b.quota is not null then b.quota - kbfs.used(b.id) end,
                 kbfs.run_quota(b, p_run) - p_grown)
$$;

create or replace function kbfs.full_reserve(p_documents bigint) returns bigint
language sql immutable as $$
    select 1048576 + 2048 * p_documents
$$;

-- Whether a run is one of the commands by which an owner cleans up or decides. Those work in a full
-- base. No quota stops the store's owner, but a changed client can give any run such a label, so
-- kbfs.charge lets others pass the quota only by as much again, and the reserve.
create or replace function kbfs.cleans_up(p_run kbfs.runs, p_base bigint) returns boolean
language sql stable as $$
    select p_run.agent_id is null and p_run.mode = 'command'
       and coalesce(p_run.label ~ '^(undo|holds|conflicts|proposals|settle) |^redact$', false)
       and kbfs.token_allows(p_base, 'owner')
$$;

-- What a change that does not fit is: 'deletion', which always lands, since each node can be deleted
-- only once; 'names', which may draw on the reserve; or 'write'.
create or replace function kbfs.purpose(p_change jsonb) returns text language sql immutable as $$
    select case
        when p_change ? 'blobs' then 'write'
        when not p_change @? '$.steps[*] ? (@.action != "delete" && @.action != "erase")' then
            case when p_change @? '$.*.put' or p_change @? '$.amendments[*].more'
                      or p_change ? 'conflicts' then 'names' else 'deletion' end
        -- A run's end, or a checkpoint:
        when p_change ? 'reconciled' or p_change ? 'journal' and not
             p_change @? '$.steps[*] ? (exists(@.content) || @.action == "restore")' then 'names'
        else 'write' end
$$;

create or replace function kbfs.fail_quota(b kbfs.bases, p_is_of_run boolean) returns void
language plpgsql stable as $$
begin
    if p_is_of_run then
        perform kbfs.fail('KB008', format('One run may add at most %s to the base "%s"',
                                          pg_size_pretty(b.run_quota), b.name), 'RAISE_RUN_QUOTA');
    end if;
    perform kbfs.fail('KB008', format('The base "%s" has no room for that in its quota of %s',
                                      b.name, pg_size_pretty(b.quota)), 'RAISE_QUOTA');
end $$;

-- Call it before the work that kbfs.charge is to judge, with the run's row of run_bases locked. Under
-- a quota, all changes to a base take turns, so that each sees what the others have added.
create or replace function kbfs.start_charging(p_base bigint) returns void language plpgsql as $$
begin
    perform set_config('kbfs.grown', '0', true);
    perform from kbfs.bases where id = p_base and quota is not null for no key update;
end $$;

-- Refuses a change that has been made if it has added too much, and gives the room that is left.
-- The caller then adds kbfs.grown() to the run's own count.
create or replace function kbfs.charge(p_run kbfs.runs, p_part kbfs.run_bases, p_change jsonb)
returns bigint language plpgsql as $$
declare
    v_grown constant bigint := kbfs.grown();
    v_base kbfs.bases;
    v_room bigint;
    v_purpose text;
    v_reserve bigint;
begin
    select * into v_base from kbfs.bases where id = p_part.base_id;
    v_room := kbfs.room(v_base, p_run, p_part.grown + v_grown);
    v_reserve := kbfs.full_reserve(v_base.documents);
    if v_room < 0 and not (kbfs.cleans_up(p_run, v_base.id) and kbfs.sees_all()) then
        v_purpose := kbfs.purpose(p_change);
        if v_purpose <> 'deletion' and kbfs.cleans_up(p_run, v_base.id) then
            v_purpose := 'cleanup';
        end if;
        if v_grown > 0 and v_purpose in ('write', 'names')
           and p_part.grown + v_grown - kbfs.run_quota(v_base, p_run) > (
               case v_purpose when 'names' then kbfs.full_reserve(v_base.documents + p_part.deleted)
                    else 0 end) then
            perform kbfs.fail_quota(v_base, true);
        end if;
        if kbfs.used(v_base.id) > v_base.quota then
            v_reserve := v_base.reserve
                - case v_purpose when 'deletion' then least(v_grown, 0) else v_grown end;
            if v_grown > 0 and (v_purpose = 'write' or v_purpose = 'names' and v_reserve < 0
                                or v_purpose = 'cleanup' and v_reserve < -v_base.quota) then
                perform kbfs.fail_quota(v_base, false);
            end if;
        end if;
    end if;
    -- This also fails a writer above read committed whose snapshot lacks what another has added.
    if v_base.quota is not null and v_grown <> 0 then
        update kbfs.bases set reserve = v_reserve where id = v_base.id;
    end if;
    return v_room;
end $$;

-- Raises the error that a write of p_bytes would get, or else gives the run's room. It writes nothing.
create or replace function kbfs_api.check_room(p_run text, p_base bigint, p_bytes bigint)
returns bigint language plpgsql stable as $$
declare
    v_run constant kbfs.runs := kbfs.require_run(p_run);
    v_base kbfs.bases;
    v_grown bigint;
    v_room bigint;
begin
    perform kbfs.require_read(p_base);
    select * into v_base from kbfs.bases where id = p_base;
    select grown into v_grown from kbfs.run_bases where base_id = p_base and run_id = p_run;
    v_room := kbfs.room(v_base, v_run, v_grown);
    if p_bytes > v_room and not kbfs.cleans_up(v_run, p_base) then
        perform kbfs.fail_quota(v_base, p_bytes > kbfs.run_quota(v_base, v_run) - v_grown);
    end if;
    return v_room;
end $$;
