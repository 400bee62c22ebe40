-- Events: what has happened in the store, in one order, for readers who keep a cursor.
--
-- A writer appends its event to `new_events`, in the transaction of its change, and takes no lock for
-- that. Such rows commit in any order, so their serials cannot be a cursor. A reader therefore first
-- moves the committed ones to `events`, and numbers them, under a lock that only readers take. An
-- event that commits late just gets a later number. So no event appears behind a cursor, and a
-- transaction that stays open delays only its own events.
--
-- An event stores no path and no free text. A conflict's path is looked up when the event is read,
-- so it goes when the conflict is purged.

-- Writing

-- Appends an event about one base, or about none. p_details has other fields of StoreEvent in
-- model/events.py.
create or replace function kbfs.add_event(
    p_type text, p_author text, p_base bigint, p_details jsonb, p_only_agent bigint default null)
returns void language plpgsql as $$
begin
    insert into kbfs.new_events (type, author, base_ids, bases, details, only_agent)
    values (p_type, coalesce(p_author, ''), array_remove(array[p_base], null),
            array(select name from kbfs.bases where id = p_base), p_details, p_only_agent);
end $$;

-- The author of one of the owner's calls. A person's token signs with its own name.
create or replace function kbfs.signed(p_author text) returns text language sql stable as $$
    select coalesce((kbfs.token()).person, p_author)
$$;

-- The fields in which two rows differ, or null if there are none. p_public has the names by which
-- users know some of them.
create or replace function kbfs.differences(p_old jsonb, p_new jsonb, p_public jsonb) returns text[]
language sql immutable as $$
    select array_agg(distinct coalesce(p_public ->> key, key))
    from jsonb_each(p_new) where value is distinct from p_old -> key
$$;

create or replace function kbfs.add_revision_event(p_base bigint, p_revision bigint, p_run kbfs.runs)
returns void language sql as $$
    select kbfs.add_event('base.changed', p_run.author, p_base,
                          jsonb_build_object('revision', p_revision, 'run', p_run.id))
$$;

-- Conflicts, holds, proposals and runs change their state in many places. Triggers miss none of them.

-- Appends the event of a conflict, a hold or a proposal of p_run. Its author is whoever decided, or
-- else that run's. Other agents do not see a private one.
create or replace function kbfs.add_state_event(
    p_type text, p_base bigint, p_run kbfs.runs, p_decider text, p_details jsonb, p_is_private boolean)
returns void language plpgsql as $$
begin
    perform kbfs.add_event(
        p_type, coalesce(p_decider, p_run.author), p_base,
        p_details || jsonb_build_object('run', p_run.id, 'agent', p_run.author),
        -- No agent has the id 0.
        case when p_is_private then coalesce(p_run.agent_id, 0) end);
end $$;

create or replace function kbfs.on_conflict() returns trigger language plpgsql as $$
begin
    perform kbfs.add_state_event(
        case when tg_op = 'INSERT' then 'conflict.opened'
             when new.state in ('open', 'overwrote') then 'conflict.changed'
             else 'conflict.decided' end,
        new.base_id, r, (select author from kbfs.runs where id = new.resolved_by),
        jsonb_build_object('conflict', new.id, 'state', new.state), kbfs.is_unapproved(new.base_id, r))
    from kbfs.runs r where r.id = new.run_id and new.state is distinct from old.state;
    return null;
end $$;

create or replace function kbfs.on_hold() returns trigger language plpgsql as $$
begin
    perform kbfs.add_state_event(
        case new.state when 'open' then 'hold.opened' else 'hold.decided' end,
        new.base_id, r, (select author from kbfs.runs where id = new.decided_by),
        jsonb_build_object('hold', new.id, 'state', new.state), false)
    from kbfs.runs r where r.id = new.run_id and new.state is distinct from old.state;
    return null;
end $$;

create or replace function kbfs.on_proposal() returns trigger language plpgsql as $$
begin
    perform kbfs.add_state_event(
        case new.state when 'open' then 'proposal.opened' else 'proposal.decided' end,
        new.base_id, r, new.decider, jsonb_build_object('proposal', new.id, 'state', new.state), true)
    from kbfs.runs r where r.id = new.run_id and new.state is distinct from old.state;
    return null;
end $$;

create or replace function kbfs.on_run() returns trigger language plpgsql as $$
begin
    insert into kbfs.new_events (type, author, base_ids, bases, details)
    select case new.state when 'running' then 'run.resumed' else 'run.ended' end, new.author,
           coalesce(array_agg(b.id order by b.name), '{}'),
           coalesce(array_agg(b.name order by b.name), '{}'),
           jsonb_build_object('run', new.id, 'agent', new.author, 'state', new.state)
    from kbfs.run_bases p join kbfs.bases b on b.id = p.base_id where p.run_id = new.id;
    return null;
end $$;

-- A command is a run too, but what it did has events of its own.
create or replace trigger events after update of state on kbfs.runs
    for each row when (new.mode <> 'command' and new.state <> old.state) execute function kbfs.on_run();
create or replace trigger events after insert or update of state on kbfs.conflicts
    for each row execute function kbfs.on_conflict();
create or replace trigger events after insert or update of state on kbfs.holds
    for each row execute function kbfs.on_hold();
create or replace trigger events after insert or update of state on kbfs.proposals
    for each row execute function kbfs.on_proposal();

-- Reading

-- Numbers a batch of the committed events, and says whether more may be waiting.
--
-- A failover or a restore can take back numbers that a reader has seen. If they were given again,
-- that reader would miss their new events. So on another server the numbers leap. Ten million passes
-- all that a standby can have lacked, whatever its clock says. One more for each microsecond since the
-- last leap also passes any leap that was lost, as that was made earlier.
create or replace function kbfs.number_events() returns boolean language plpgsql as $$
declare
    v_batch constant integer := 5000;
    v_server constant text := extract(epoch from pg_postmaster_start_time()) || '/'
                              || (select oid from pg_database where datname = current_database());
    v_last bigint;
    v_count integer;
begin
    if exists (select from kbfs.numbering where server = v_server)
       and not exists (select from kbfs.new_events) then
        return false;
    end if;
    if current_setting('synchronous_commit') = 'off' then
        set local synchronous_commit = local;  -- or a crash could take numbers back, with no leap
    end if;
    insert into kbfs.numbering default values on conflict do nothing;
    update kbfs.numbering
    set last = last + 1e7 + greatest(extract(epoch from clock_timestamp() - leapt_at), 0) * 1e6,
        server = v_server, leapt_at = clock_timestamp()
    where server is distinct from v_server;
    select last into v_last from kbfs.numbering for update;
    with moved as (
        delete from kbfs.new_events
        where serial = any(array(select serial from kbfs.new_events order by serial limit v_batch))
        returning *)
    insert into kbfs.events (number, id, at, only_agent, type, author, base_ids, bases, details)
    select v_last + row_number() over (order by serial), id, at, only_agent, type, author, base_ids,
           bases, details
    from moved;
    get diagnostics v_count = row_count;
    update kbfs.numbering set last = v_last + v_count;
    return v_count = v_batch;
end $$;

-- Whether the caller is the store's owner, with all its bases in sight.
create or replace function kbfs.sees_all() returns boolean language plpgsql stable as $$
declare
    v_token constant kbfs.tokens := kbfs.token();
begin
    return kbfs.caller() is null and v_token.person is null and v_token.bases is null
        and coalesce(current_setting('kbfs.person', true), '') = '';
end $$;

-- Whether an event passes the filters of a reader or a webhook.
create or replace function kbfs.is_wanted(p_type text, p_bases text[], p_base text, p_types text[])
returns boolean language sql immutable as $$
    select (p_types is null or p_type = any(p_types)) and (p_base is null or p_base = any(p_bases))
$$;

-- Up to p_limit events after a number, or from the oldest, with the number to go on from. It looks at
-- only so many, so a reader who may see few of them gets an empty answer that is not the end. With a
-- p_limit of 0, it skips to the newest.
--
-- A caller sees the events of the bases that it may read now. Those with no base are the owner's, and
-- so are those of members, as the list of members is.
create or replace function kbfs_api.events(p_after bigint, p_limit integer, p_base text, p_types text[])
returns json language plpgsql set timezone = 'UTC' as $$
declare
    v_caller constant bigint := kbfs.caller();
    v_sees_all constant boolean := kbfs.sees_all();
    v_is_owner constant boolean := v_caller is null and (kbfs.token()).person is null
                                   and coalesce(current_setting('kbfs.person', true), '') = '';
    v_is_behind constant boolean := kbfs.number_events();
    v_last constant bigint := (select last from kbfs.numbering);
    v_after constant bigint := case when p_limit = 0 then v_last
                                    else coalesce(p_after, (select pruned from kbfs.numbering)) end;
    v_upto bigint := least(v_last, (select number from kbfs.events where number > v_after
                                    order by number offset 1999 limit 1));
    -- The bases of those events that the caller may read. Asking for each event would be slow.
    v_readable constant bigint[] := array(
        select id from (select distinct unnest(base_ids) as id from kbfs.events
                        where not v_sees_all and number > v_after and number <= v_upto offset 0) b
        where kbfs.may_read(id));
    v_events json;
begin
    select json_agg(event order by number), case when count(*) = p_limit and p_limit > 0
                                                 then max(number) else v_upto end
    into v_events, v_upto
    from (
        select e.number, e.details || jsonb_build_object(
            'id', e.id, 'cursor', e.number::text, 'type', e.type, 'at', e.at, 'author', e.author,
            'base', case when e.type not like 'run.%' then shown.bases[1] end,
            'bases', case when e.type like 'run.%' then shown.bases end,
            'path', (select c.path from kbfs.conflicts c
                     where c.base_id = e.base_ids[1] and c.id = (e.details -> 'conflict')::bigint
                       and kbfs.may_see_conflict(c.withheld, c.base_id, c.run_id))
        ) as event
        from kbfs.events e, lateral (
            select case when v_sees_all then e.bases else array(
                select name from unnest(e.base_ids, e.bases) as b(id, name) where b.id = any(v_readable)
            ) end as bases offset 0) shown
        where e.number > v_after and e.number <= v_upto
          and kbfs.is_wanted(e.type, e.bases, p_base, p_types)
          and (v_caller is null or e.only_agent is null or e.only_agent = v_caller)
          and (v_is_owner or e.type not like 'member.%')
          and (v_sees_all or e.base_ids && v_readable and (p_base is null or p_base = any(shown.bases)))
        order by e.number limit p_limit) page;
    -- This comes after the reading, so that a gc in between cannot go unnoticed.
    if p_after < (select pruned from kbfs.numbering) then
        raise 'The events after that cursor were pruned by `kbfs gc`; start again without a cursor.'
            using errcode = 'KB005';
    elsif p_after > v_last then
        raise 'This store has given no such cursor; start again without one.' using errcode = 'KB005';
    end if;
    return json_build_object(
        'events', v_events, 'number', v_upto, 'is_end', v_upto = v_last and not v_is_behind);
end $$;

create or replace function kbfs.is_of_settings(p_type text) returns boolean language sql immutable as $$
    select p_type in ('base.configured', 'link.created', 'link.changed', 'link.removed')
$$;

-- The last changes to a base's settings and links, the newest first.
create or replace function kbfs.settings_log(p_base bigint, p_limit integer)
returns table (type text, author text, at timestamptz, agent text, changed text[])
language plpgsql as $$
begin
    perform kbfs.require_owning(p_base);
    while kbfs.number_events() loop end loop;
    return query
        select e.type, e.author, e.at, e.details ->> 'agent',
               array(select jsonb_array_elements_text(nullif(e.details -> 'changed', 'null')))
        from kbfs.events e
        where kbfs.is_of_settings(e.type) and e.base_ids[1] = p_base
        order by e.number desc limit p_limit;
end $$;

-- Prunes a batch of the oldest events, if they are older than p_seconds and every webhook has had
-- them, and says how many. It leaves no gap, so a cursor is either whole or pruned. The rows about a
-- base's settings stay for its log while the base exists, but no cursor reaches them.
create or replace function kbfs.prune_events(p_seconds bigint) returns bigint language plpgsql as $$
declare
    v_upto bigint;
    v_count bigint;
begin
    select max(number), count(*) into v_upto, v_count from (
        select number, max(at) over (order by number) as newest
        from (select number, at from kbfs.events where number > (select pruned from kbfs.numbering)
              order by number limit 10000) oldest) e
    where newest < now() - make_interval(secs => p_seconds)
      and number <= all(select sent from kbfs.webhooks);
    delete from kbfs.events where number <= v_upto
       and not (kbfs.is_of_settings(type) and base_ids[1] in (select id from kbfs.bases));
    update kbfs.numbering set pruned = v_upto where pruned < v_upto;
    return v_count;
end $$;
