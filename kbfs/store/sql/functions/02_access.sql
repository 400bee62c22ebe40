-- Who is calling, and what they may touch.
--
-- The functions of kbfs_api run with the owner's rights, so each checks its caller with one of these.
-- An agent is known by its Postgres role, and its links say which bases it may use. postgres/failures.py
-- lists the error codes KB001 to KB007.

-- The calling agent, or null for the owner.
create or replace function kbfs.caller() returns bigint language plpgsql stable as $$
declare
    v_agent bigint;
begin
    -- Inside a definer function, current_user is the owner.
    if pg_has_role(session_user, current_user, 'member') then
        return null;
    end if;
    select id into v_agent from kbfs.agents where role = session_user;
    if not found then
        raise 'This credential was revoked; ask the store''s owner for a new one.'
            using errcode = 'KB002';
    end if;
    return v_agent;
end $$;

-- Whether a base is visible to the person for whom the web page acts. The page names the person and
-- the role needed in the settings kbfs.person and kbfs.role. Without those, every base is visible.
create or replace function kbfs.is_shown(p_base bigint) returns boolean language plpgsql stable as $$
declare
    v_person constant text := nullif(current_setting('kbfs.person', true), '');
begin
    if v_person is null then
        return true;
    end if;
    return exists (select from kbfs.members where person = v_person and base_id = p_base
                     and role >= current_setting('kbfs.role')::kbfs.role);
end $$;

create or replace function kbfs.may_read(p_base bigint) returns boolean language plpgsql stable as $$
declare
    v_agent bigint := kbfs.caller();
begin
    if v_agent is null then
        return kbfs.is_shown(p_base);
    end if;
    return exists (select from kbfs.links where base_id = p_base and agent_id = v_agent);
end $$;

create or replace function kbfs.require_read(p_base bigint) returns void language plpgsql stable as $$
begin
    if not kbfs.may_read(p_base) then
        raise 'This agent is not linked to that base; ask its owner for a link.'
            using errcode = 'KB002';
    end if;
end $$;

-- A base that the agent is not linked to gets the same error as one that does not exist.
create or replace function kbfs.require_base(p_name text) returns kbfs.bases
language plpgsql stable as $$
declare
    v_base kbfs.bases;
begin
    perform kbfs.caller();
    select * into v_base from kbfs.bases where name = p_name and kbfs.may_read(id);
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
    if not found then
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
    if not exists (select from kbfs.run_bases
                   where base_id = p_base and run_id = p_run.id and not read_only)
       or p_run.agent_id is not null and not exists (
           select from kbfs.links
           where base_id = p_base and agent_id = p_run.agent_id and not read_only) then
        raise 'This run may not write to that base; ask its owner for a read-write link.'
            using errcode = 'KB002';
    end if;
end $$;
