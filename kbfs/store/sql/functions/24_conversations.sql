-- Conversations: runs of tools that live in the store, so that any replica can make their next call.
-- api/conversations.py says how they work.
--
-- A call takes the conversation's turn, and ends it by saving what the run has learnt. A turn is a
-- short lease in a row, and no lock, so a replica that is killed or paused keeps nobody waiting for
-- long. Whoever takes over such a broken turn makes sure that its commits can no longer land.

-- The server trusts what a conversation remembers, so no credential may write that.
create or replace function kbfs.require_conversation(p_run text) returns kbfs.runs
language plpgsql stable as $$
begin
    if not pg_has_role(session_user, current_user, 'member') then
        raise 'Only the server keeps conversations.' using errcode = 'KB002';
    end if;
    return kbfs.require_run(p_run);
end $$;

-- The day on which a conversation is forgotten, if it makes no more calls.
create or replace function kbfs.day_to_forget() returns date language sql stable as $$
    select current_date + 31
$$;

-- The bases that a new run of the caller would have.
create or replace function kbfs_api.own_bases() returns setof json language plpgsql stable as $$
declare
    v_agent constant bigint := kbfs.caller();
begin
    return query
        select (case when l.snapshot is not null then kbfs.snapshot_json(l.snapshot) else kbfs.base_json(
                    b, n, b.revision, l.read_only is true or not kbfs.token_allows(b.id, 'editor')) end
                || jsonb_build_object('alias', l.alias, 'review', l.review and l.snapshot is null,
                                      'scopes', kbfs.scopes_json(l)))::json
        from (select base_id from kbfs.links where agent_id = v_agent
              union all
              select base_id from kbfs.members where person = (kbfs.token()).person) own
        join kbfs.bases b on b.id = own.base_id
        left join kbfs.links l on l.base_id = b.id and l.agent_id = v_agent,
        kbfs.node(b.id, b.root) n
        where kbfs.may_read(b.id) or kbfs.may_see(l.snapshot)
        order by coalesce(l.alias, b.name);
end $$;

-- Drops the journal in each of these bases, unless a hold that is still open has it.
create or replace function kbfs.drop_decided(p_run text, p_bases bigint[]) returns void
language sql as $$
    delete from kbfs.journal j where j.base_id = any(p_bases) and j.run_id = p_run and not exists (
        select from kbfs.holds h where (h.base_id, h.run_id, h.state) = (j.base_id, p_run, 'open'))
$$;

-- Lets a run go on in the bases where it has ended. A hold that is still open there goes back into
-- its journal.
create or replace function kbfs.wake(p_run text, p_bases bigint[]) returns void
language plpgsql as $$
begin
    update kbfs.runs set state = 'running', ended_at = null, renewed_at = now()
    where id = p_run and state = 'finished';
    update kbfs.run_bases p set reconciled = false, lost_lease = exists (
        select from kbfs.holds h
        where (h.base_id, h.run_id, h.state, h.reason) = (p.base_id, p_run, 'open', 'interrupted'))
    where run_id = p_run and base_id = any(p_bases);
    perform kbfs.drop_decided(p_run, p_bases);
    update kbfs.holds set state = 'resumed', closed_at = now()
    where run_id = p_run and base_id = any(p_bases) and state = 'open';
end $$;

create or replace function kbfs.put_memories(
    p_run text, p_keys bytea[], p_parts text[], p_values bytea[]) returns void
language plpgsql as $$
begin
    delete from kbfs.memories where run_id = p_run and key = any(p_keys);
    insert into kbfs.memories (run_id, key, part, value)
    select p_run, * from unnest(p_keys, p_parts, p_values) as given(key, part, value)
    where value is not null;
end $$;

-- By base, the number of the run's last commit, if that wrote something.
create or replace function kbfs.writes_of(p_run text) returns jsonb language plpgsql stable as $$
begin
    return (select coalesce(jsonb_object_agg(base_id, sequence), '{}') from kbfs.run_bases
            where run_id = p_run and json_typeof(outcome -> 'nodes') = 'array');
end $$;

-- Cuts off a broken turn's commits. If one of them has written something, its promise is kept.
create or replace function kbfs.break_turn(p_conversation kbfs.conversations) returns void
language plpgsql as $$
declare
    v_run constant text := p_conversation.run_id;
    v_promise constant jsonb := p_conversation.promise;
begin
    -- This waits for a commit that is under way.
    perform from kbfs.run_bases where run_id = v_run order by base_id for no key update;
    if not v_promise -> 'writes' @> kbfs.writes_of(v_run) then
        perform kbfs.put_memories(v_run, array[decode(v_promise ->> 'key', 'hex')],
                                  array[v_promise ->> 'part'],
                                  array[decode(v_promise ->> 'value', 'hex')]);
    end if;
    -- No turn makes this many attempts, so all that it still sends counts as overtaken.
    update kbfs.run_bases set sequence = sequence + 1000000000, outcome = null where run_id = v_run;
end $$;

-- Takes the turn, or gives null if another call has it. p_purpose is one of:
--   read    a conversation that rests stays so
--   change  it wakes
--   rest    the turn is given only if the conversation has been idle for long enough
--   finish  it may be closed already
-- p_promise is a memory to keep if the turn breaks after it has written something.
create or replace function kbfs_api.take_turn(
    p_run text, p_turn text, p_purpose text, p_seconds float, p_promise jsonb) returns json
language plpgsql as $$
declare
    v_run kbfs.runs := kbfs.require_conversation(p_run);
    v_token constant kbfs.tokens := kbfs.token();
    v kbfs.conversations;
begin
    select * into v from kbfs.conversations where run_id = p_run for no key update;
    if not found or p_purpose <> 'finish' and v.is_closed then
        raise 'Run % has ended, or takes no calls from here; start a new one.', p_run
            using errcode = 'KB005';
    elsif v.turn <> p_turn and v.turn_until > clock_timestamp() then
        return null;
    end if;
    select * into v_run from kbfs.runs where id = p_run;  -- the last turn may have just ended it
    if p_purpose = 'rest' and (v_run.state <> 'running' or v.called_at + v.rests_after > now()) then
        return null;
    elsif v_run.state <> 'running' and p_purpose <> 'finish' and exists (
        select from kbfs.run_bases p join kbfs.bases b on b.id = p.base_id
        where p.run_id = p_run and p.start_revision < b.pruned) then
        raise 'Run % was away so long that its basis was pruned; start a new one.', p_run
            using errcode = 'KB005';
    end if;
    if v.turn <> p_turn then
        perform kbfs.break_turn(v);
        v.is_broken := true;
    else
        -- Nothing depends on a turn until its first commit, and that makes it durable too.
        set local synchronous_commit = off;
    end if;
    -- While the run was not running, the owner may have decided its hold.
    if v.is_broken or v_run.state = 'interrupted' or v_run.state = 'finished' and exists (
        select from kbfs.holds where run_id = p_run) then
        v.saved_by := null;
    end if;
    if v_run.state = 'interrupted' then
        perform kbfs.drop_decided(p_run, array(
            select base_id from kbfs.run_bases where run_id = p_run));
        perform kbfs.resume(p_run);
        v_run.state := 'running';
    elsif v_run.state = 'finished' and p_purpose = 'change' then
        perform kbfs.wake(p_run, array(select base_id from kbfs.run_bases where run_id = p_run));
        v_run.state := 'running';
    elsif v_run.state = 'running' and v_run.renewed_at + v_run.lease / 8 < now() then
        update kbfs.runs set renewed_at = now() where id = p_run;
    end if;
    -- A rest that broke off may have ended the run in some bases, which then take no commit.
    if v.is_broken and v_run.state = 'running' then
        perform kbfs.wake(p_run, array(
            select base_id from kbfs.run_bases where run_id = p_run and reconciled));
    end if;
    -- The run goes on with its holder's newest token, so that revoking that one interrupts it.
    if v_token.id <> v_run.token and num_nonnulls(v_token.agent_id, v_token.person) > 0 then
        update kbfs.runs set token = v_token.id where id = p_run;
    end if;
    update kbfs.conversations
    set turn = p_turn, turn_until = clock_timestamp() + make_interval(secs => p_seconds),
        is_broken = v.is_broken, saved_by = v.saved_by,
        promise = case when jsonb_typeof(p_promise) = 'object'
                       then p_promise || jsonb_build_object('writes', kbfs.writes_of(p_run)) end,
        called_at = now(), forget_at = kbfs.day_to_forget()
    where run_id = p_run;
    return json_build_object(
        'saved_by', v.saved_by, 'is_broken', v.is_broken, 'is_running', v_run.state = 'running',
        'links', (select json_agg(l) from kbfs.links_of(v_run) l));
end $$;

-- Lets a turn go on for p_seconds from now. With 0, the turn breaks at once.
create or replace function kbfs_api.keep_turn(p_run text, p_turn text, p_seconds float) returns void
language plpgsql as $$
begin
    perform kbfs.require_conversation(p_run);
    set local synchronous_commit = off;
    update kbfs.conversations
    set turn_until = clock_timestamp() + make_interval(secs => p_seconds)
    where run_id = p_run and turn = p_turn;
end $$;

-- Saves the memories that have changed, and ends the turn. It gives false if the turn was broken.
create or replace function kbfs_api.end_turn(
    p_run text, p_turn text, p_keys bytea[], p_parts text[], p_values bytea[],
    p_is_durable boolean, p_closes boolean) returns boolean
language plpgsql as $$
begin
    perform kbfs.require_conversation(p_run);
    if not p_is_durable then
        set local synchronous_commit = off;
    end if;
    update kbfs.conversations
    set turn = null, promise = null, is_broken = false, saved_by = p_turn, called_at = now(),
        is_closed = is_closed or p_closes
    where run_id = p_run and turn = p_turn;
    if not found then  -- this may be a repeat
        return exists (select from kbfs.conversations where run_id = p_run and saved_by = p_turn);
    elsif p_keys <> '{}' then
        perform kbfs.put_memories(p_run, p_keys, p_parts, p_values);
    end if;
    return true;
end $$;

-- How the run stands in each of its bases, for a replica that did not have the last turn.
create or replace function kbfs_api.standings(p_run text)
returns table (base json, sequence bigint, has_journal boolean, proposal bigint, unsealed text[])
language plpgsql stable as $$
declare
    v_run constant kbfs.runs := kbfs.require_conversation(p_run);
begin
    return query
        select kbfs.base_in_run(p, v_run.agent_id)::json, p.sequence,
               exists (select from kbfs.journal j where (j.base_id, j.run_id) = (p.base_id, p_run))
               and (v_run.state <> 'finished' or exists (
                   select from kbfs.holds h
                   where (h.base_id, h.run_id, h.state) = (p.base_id, p_run, 'open'))),
               kbfs.last_proposal(p.base_id, p_run),
               array(select x.node::text from kbfs.proposed x
                     where (x.base_id, x.run_id, x.proposal) = (p.base_id, p_run, 0))
        from kbfs.run_bases p where p.run_id = p_run and not p.is_carried and kbfs.may_go_on(p);
end $$;

create or replace function kbfs_api.memories(p_run text) returns table (part text, value bytea)
language plpgsql stable as $$
begin
    perform kbfs.require_conversation(p_run);
    return query select m.part, m.value from kbfs.memories m where m.run_id = p_run;
end $$;

-- The conversations that are due to rest. It also forgets those that have been silent for a month.
create or replace function kbfs.idle_conversations() returns setof text language sql as $$
    delete from kbfs.conversations where run_id = any(array(
        select run_id from kbfs.conversations where forget_at <= current_date
        limit 100 for update skip locked));
    select c.run_id from kbfs.runs r join kbfs.conversations c on c.run_id = r.id
    where r.state = 'running' and c.called_at + c.rests_after <= now()
      and (c.turn is null or c.turn_until <= now())
    order by c.called_at
$$;
