-- Who is calling, and what they may touch.
--
-- The functions of kbfs_api run with the owner's rights, so each checks its caller with one of these.
-- An agent is known by its Postgres role or by its token, and its links say which bases it may use. A
-- token may have fewer rights than its holder. postgres/failures.py lists the codes KB001 to KB009.

-- The token that kbfs.enter has admitted in this transaction, or a row of nulls.
create or replace function kbfs.token() returns kbfs.tokens language plpgsql stable as $$
declare
    v_id constant text := nullif(current_setting('kbfs.token', true), '');
    v_token kbfs.tokens;
begin
    if v_id is not null then
        select * into strict v_token from kbfs.tokens where id = v_id;
    end if;
    return v_token;
end $$;

create or replace function kbfs.has_role(p_person text, p_base bigint, p_role kbfs.role)
returns boolean language sql stable as $$
    select exists (select from kbfs.members where person = p_person and base_id = p_base and role >= p_role)
$$;

-- The person who is calling, by their token or through the web page. It is null for the store's owner.
create or replace function kbfs.person() returns text language sql stable as $$
    select coalesce((kbfs.token()).person, nullif(current_setting('kbfs.person', true), ''))
$$;

-- Whether the calling person owns a base, and their token reaches it.
create or replace function kbfs.person_owns(p_base bigint) returns boolean language plpgsql stable as $$
begin
    return kbfs.has_role(kbfs.person(), p_base, 'owner') and kbfs.token_allows(p_base, 'viewer');
end $$;

-- The base whose own agent has this name, which is BASE/NAME. No other agent's name has a slash.
create or replace function kbfs.home_of(p_agent text) returns bigint language sql stable as $$
    select id from kbfs.bases where name = substring(p_agent from '^([^/]*)/')
$$;

-- Whether the caller's token, if there is one, lets it do in a base what this role may.
create or replace function kbfs.token_allows(p_base bigint, p_role kbfs.role) returns boolean
language plpgsql stable as $$
declare
    v_token constant kbfs.tokens := kbfs.token();
begin
    if v_token.id is null then
        return true;
    end if;
    return (v_token.bases is null or p_base = any(v_token.bases))
        and (not v_token.read_only or p_role = 'viewer')
        and (v_token.person is null or kbfs.has_role(v_token.person, p_base, p_role));
end $$;

-- Whether the caller's token, if there is one, may speak for a run. A narrowed token, or a person's,
-- may only if it has the same holder as the run's token, and all that the run has.
create or replace function kbfs.token_covers(p_run kbfs.runs) returns boolean
language plpgsql stable as $$
declare
    v_token constant kbfs.tokens := kbfs.token();
begin
    if v_token.person is null and v_token.bases is null and v_token.read_only is not true then
        return true;
    end if;
    return exists (select from kbfs.tokens t where id = p_run.token
                     and (t.agent_id, t.person) is not distinct from (v_token.agent_id, v_token.person)
                     and (t.read_only or not v_token.read_only))
        and not exists (select from kbfs.run_bases
                        where run_id = p_run.id and base_id <> all(v_token.bases) and not is_carried);
end $$;

-- The calling agent, or null for the owner and for a person.
create or replace function kbfs.caller() returns bigint language plpgsql stable as $$
declare
    v_agent bigint;
begin
    -- Inside a definer function, current_user is the owner.
    if pg_has_role(session_user, current_user, 'member') then
        return (kbfs.token()).agent_id;
    end if;
    select id into v_agent from kbfs.agents where role = session_user;
    if not found then
        raise 'This credential was revoked; ask the store''s owner for a new one.'
            using errcode = 'KB002';
    end if;
    return v_agent;
end $$;

-- Whether a base is visible to the token, and to the person for whom the web page acts. The page
-- names the person and the role needed in the settings kbfs.person and kbfs.role.
create or replace function kbfs.is_shown(p_base bigint) returns boolean language plpgsql stable as $$
declare
    v_person constant text := nullif(current_setting('kbfs.person', true), '');
begin
    if not kbfs.token_allows(p_base, 'viewer') then
        return false;
    elsif v_person is null then
        return true;
    end if;
    return kbfs.has_role(v_person, p_base, current_setting('kbfs.role')::kbfs.role);
end $$;

-- Whether the caller may read a base as it is. An agent whose link is pinned may not.
create or replace function kbfs.may_read(p_base bigint) returns boolean language plpgsql stable as $$
declare
    v_agent bigint := kbfs.caller();
begin
    if v_agent is null then
        return kbfs.is_shown(p_base);
    end if;
    return exists (select from kbfs.links where base_id = p_base and agent_id = v_agent and snapshot is null)
        and kbfs.token_allows(p_base, 'viewer');
end $$;

create or replace function kbfs.require_read(p_base bigint) returns void language plpgsql stable as $$
begin
    if p_base > 0 and kbfs.may_read(p_base) then
        return;
    elsif kbfs.may_see(p_base) or (kbfs.pin(p_base)).id is not null then
        raise 'This agent''s link is pinned, so it sees that base only as it was; ask the base''s owner.'
            using errcode = 'KB002';
    end if;
    raise 'This agent is not linked to that base; ask its owner for a link.' using errcode = 'KB002';
end $$;

-- The snapshot to which the calling agent's link is pinned, or a row of nulls.
create or replace function kbfs.pin(p_base bigint) returns kbfs.snapshots language plpgsql stable as $$
declare
    v_agent constant bigint := kbfs.caller();
    v_snapshot kbfs.snapshots;
begin
    if v_agent is not null then
        select s.* into v_snapshot from kbfs.links l join kbfs.snapshots s on s.id = l.snapshot
        where l.base_id = p_base and l.agent_id = v_agent and kbfs.token_allows(p_base, 'viewer');
    end if;
    return v_snapshot;
end $$;

-- Whether a link lets its agent see a snapshot, or the present if that is null. It may see any that
-- is no later than its own, so a run goes on when its link is unpinned.
create or replace function kbfs.link_shows(p_link kbfs.links, p_snapshot bigint) returns boolean
language plpgsql stable as $$
begin
    if p_snapshot is null then
        return p_link.snapshot is null;
    end if;
    return exists (select from kbfs.snapshots s left join kbfs.snapshots own on own.id = p_link.snapshot
                   where s.id = p_snapshot and s.revision <= coalesce(own.revision, s.revision));
end $$;

create or replace function kbfs.may_see(p_snapshot bigint) returns boolean language plpgsql stable as $$
declare
    v_agent constant bigint := kbfs.caller();
    v_base constant bigint := (select base_id from kbfs.snapshots where id = p_snapshot);
begin
    return v_base is not null and case when v_agent is null then kbfs.is_shown(v_base) else exists (
        select from kbfs.links l where base_id = v_base and agent_id = v_agent
          and kbfs.link_shows(l, p_snapshot) and kbfs.token_allows(v_base, 'viewer')) end;
end $$;

-- Like kbfs.require_read, for a function that can read the past. p_id is a base's id or a snapshot's.
-- It gives the base, and the revision at which to read that, or null for the present.
create or replace function kbfs.require_seen(p_id bigint, out base bigint, out at bigint)
language plpgsql stable as $$
begin
    if p_id < 0 and kbfs.may_see(p_id) then
        select base_id, revision into base, at from kbfs.snapshots where id = p_id;
    else
        perform kbfs.require_read(p_id);
        base := p_id;
    end if;
end $$;

-- A base that the agent is not linked to gets the same error as one that does not exist.
create or replace function kbfs.require_base(p_name text) returns kbfs.bases
language plpgsql stable as $$
declare
    v_base kbfs.bases;
begin
    perform kbfs.caller();
    select * into v_base from kbfs.bases
    where name = p_name and (kbfs.may_read(id) or (kbfs.pin(id)).id is not null);
    if not found then
        perform kbfs.fail('KB005', format('There is no base "%s"', p_name), 'LIST_BASES');
    end if;
    return v_base;
end $$;

create or replace function kbfs.require_run(p_run text) returns kbfs.runs language plpgsql stable as $$
declare
    v_agent bigint := kbfs.caller();
    v_run kbfs.runs;
begin
    select * into v_run from kbfs.runs where id = p_run and (v_agent is null or agent_id = v_agent);
    if (kbfs.token()).id is not null and (v_run.id is null or not kbfs.token_covers(v_run)) then
        raise 'This token has no such run; use one of the same holder, with the same rights.'
            using errcode = 'KB002';
    elsif v_run.id is null then
        raise 'This credential has no such run; start a new one.' using errcode = 'KB002';
    end if;
    perform kbfs.require_client(v_run.client);
    return v_run;
end $$;

create or replace function kbfs.require_write(p_run kbfs.runs, p_base bigint) returns void
language plpgsql stable as $$
begin
    if p_run.state = 'finished' then
        raise 'This run has ended; start a new one.' using errcode = 'KB002';
    end if;
    if not kbfs.token_allows(p_base, 'editor') then
        raise 'This token may not write to that base; ask its owner.' using errcode = 'KB002';
    end if;
    if not exists (select from kbfs.run_bases
                   where base_id = p_base and run_id = p_run.id and not read_only)
       or p_run.agent_id is not null and not exists (
           select from kbfs.links
           where base_id = p_base and agent_id = p_run.agent_id and not read_only
             and snapshot is null) then
        raise 'This run may not write to that base; ask its owner for a read-write link.'
            using errcode = 'KB002';
    elsif p_run.person is not null and not kbfs.has_role(p_run.person, p_base, 'editor') then
        raise 'This run may not write to that base; ask its owner for the role of editor.'
            using errcode = 'KB002';
    end if;
end $$;
