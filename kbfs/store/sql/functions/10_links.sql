-- Links, which give an agent a base. A link's terms say whether the agent's changes wait for review,
-- in which folders (its scopes) it may write, and under which name it sees the base.

-- Whether a node is one of the scopes, or below one. A node that does not exist passes, because the
-- step that creates it is checked by its folder.
create or replace function kbfs.is_in_scope(p_base bigint, p_scopes uuid[], p_node uuid)
returns boolean language plpgsql stable as $$
begin
    return (with recursive up as (
                select id, parent from kbfs.node(p_base, p_node)
                union select n.id, n.parent from up, kbfs.node(p_base, up.parent) n)
            select coalesce(bool_or(id = any(p_scopes)), true) from up);
end $$;

-- Whether the scopes allow a change. If the node stays in place, it must be in scope. Otherwise its
-- old folder and p_target must be, so a scope's own folder cannot be moved or deleted.
create or replace function kbfs.may_change(
    p_base bigint, p_scopes uuid[], p_node uuid, p_stays boolean, p_target uuid)
returns boolean language sql stable as $$
    select case when p_scopes is null then true
                when p_stays then kbfs.is_in_scope(p_base, p_scopes, p_node)
                else kbfs.is_in_scope(p_base, p_scopes, p_target) and kbfs.is_in_scope(
                    p_base, p_scopes, (select parent from kbfs.node(p_base, p_node))) end
$$;

create or replace function kbfs.fail_scopes() returns void language plpgsql stable as $$
begin
    raise 'That is outside the folders that this agent may write; ask the base''s owner.'
        using errcode = 'KB002';
end $$;

-- Refuses a change that the run's link does not allow, and gives the link's scopes.
create or replace function kbfs.check_terms(p_run kbfs.runs, p_part kbfs.run_bases, p_change jsonb)
returns uuid[] language plpgsql stable as $$
declare
    v_link kbfs.links;
begin
    select * into v_link from kbfs.links where base_id = p_part.base_id and agent_id = p_run.agent_id;
    if p_part.review and p_change ? 'empty' then
        raise 'A base under review cannot be emptied; delete its documents, which proposes that.'
            using errcode = 'KB002';
    elsif (v_link.review or p_part.review)
          and p_change ?| array['steps', 'empty', 'journal', 'tracked', 'withdraws', 'undo'] then
        raise 'This agent''s changes to the base wait for review; make them in a new run.'
            using errcode = 'KB002';
    elsif v_link.scopes is null then
        return null;
    elsif p_change ?| array['empty', 'tracked', 'withdraws'] or exists (
        select from jsonb_to_recordset(p_change -> 'steps')
                    as s(node uuid, action text, parent uuid, name text)
        where not kbfs.may_change(
            p_part.base_id, v_link.scopes, s.node,
            s.action = 'change' and s.parent is null and s.name is null, s.parent)
    ) then
        perform kbfs.fail_scopes();
    end if;
    return v_link.scopes;
end $$;

-- The path of each scope by its id, or null for the whole base. A folder in the trash is left out. A
-- pinned link has none, as it writes nowhere.
create or replace function kbfs.scopes_json(p_link kbfs.links) returns json
language plpgsql stable as $$
begin
    if p_link.scopes is null or p_link.snapshot is not null then
        return null;
    end if;
    return (select coalesce(json_object_agg(n.id, kbfs.path_of(p_link.base_id, n.id)), '{}')
            from unnest(p_link.scopes) as scope, kbfs.node(p_link.base_id, scope) n where n.live);
end $$;

-- Refuses an agent whose links would give two bases the same name in its runs.
create or replace function kbfs.check_folders(p_agent bigint) returns void
language plpgsql stable as $$
declare
    v_name text;
begin
    select coalesce(l.alias, b.name) into v_name
    from kbfs.links l join kbfs.bases b on b.id = l.base_id
    where l.agent_id = p_agent group by 1 having count(*) > 1;
    if found then
        perform kbfs.fail(
            'KB002', format('Two bases of this agent cannot both be called "%s"', v_name), 'ALIAS');
    end if;
end $$;

create or replace function kbfs.require_owning(p_base bigint) returns void language plpgsql stable as $$
begin
    if kbfs.person() is not null and not kbfs.person_owns(p_base) then
        raise 'That takes the role of owner in this base; ask an owner.' using errcode = 'KB002';
    end if;
end $$;

-- A link puts a base's text before an agent, which may be another team's, and a name in its runs may
-- clash with its other bases. So a person links only the base's own agents, those that have a base of
-- theirs already, and those that an owner of the base has unlinked. Any other name gets one answer,
-- whether or not an agent has it.
create or replace function kbfs.check_reach(p_agent text, p_base bigint, p_terms jsonb) returns void
language plpgsql stable as $$
declare
    v_agent constant bigint := (select id from kbfs.agents where name = p_agent);
    v_is_person constant boolean := kbfs.person() is not null;
begin
    perform kbfs.require_owning(p_base);
    if strpos(p_agent, '/') > 0 and kbfs.home_of(p_agent) is distinct from p_base then
        raise 'An agent named BASE/NAME can have only that base; give another name.'
            using errcode = 'KB002';
    elsif not v_is_person and (kbfs.token()).bases is null
          or v_is_person and kbfs.home_of(p_agent) = p_base then
        return;
    elsif p_terms ? 'alias' then
        raise 'Only the store''s owner can change a base''s name in that agent''s runs; ask them.'
            using errcode = 'KB002';
    elsif not exists (select from kbfs.links where agent_id = v_agent
                        and (base_id = p_base or v_is_person and kbfs.person_owns(base_id)))
          and not exists (select from kbfs.past_links
                          where (base_id, agent_id) = (p_base, v_agent) and v_is_person and not is_final) then
        raise 'You cannot link that agent to this base yourself; ask the store''s owner.'
            using errcode = 'KB002';
    end if;
end $$;

-- Makes a link, or changes it. A term that p_terms leaves out stays as it is. With `as_before`, and
-- always for a person, a link that was removed starts from the terms that it had. Its `at` is a moment
-- to pin the link to, or null to unpin it. The other terms wait for that.
create or replace function kbfs.link(p_agent text, p_base bigint, p_terms jsonb, p_author text)
returns void language plpgsql as $$
declare
    v_agent bigint;
    v_is_new boolean;
    v_old jsonb;
    v_past jsonb;
    v_changed text[];
begin
    perform from kbfs.agents where name = p_agent for no key update;  -- so that no unlink comes between
    perform kbfs.check_reach(p_agent, p_base, p_terms);
    if p_terms ? 'at' then
        p_terms := p_terms || jsonb_build_object('snapshot', case when p_terms -> 'at' <> 'null' then
            kbfs.snapshot_for(p_base, p_terms -> 'at', p_author) end);
    end if;
    -- The agent's row is locked from here on, so two links at once cannot take the same name.
    insert into kbfs.agents (name) values (p_agent)
    on conflict (name) do update set name = excluded.name returning id into v_agent;
    insert into kbfs.links values (p_base, v_agent, false, true) on conflict do nothing;
    v_is_new := found;
    delete from kbfs.past_links where (base_id, agent_id) = (p_base, v_agent) returning terms into v_past;
    if v_past is null and p_terms ? 'as_before' then
        raise 'That agent has no removed link to this base; link it anew.' using errcode = 'KB005';
    elsif v_past is not null and (p_terms ? 'as_before' or kbfs.person() is not null) then
        p_terms := v_past || p_terms;
    end if;
    if p_terms ->> 'snapshot' is not null
       and not exists (select from kbfs.snapshots where id::text = p_terms ->> 'snapshot') then
        if p_terms ? 'as_before' then
            raise 'That link was pinned to a moment that is no longer kept; link it anew.'
                using errcode = 'KB005';
        end if;
        p_terms := p_terms - 'snapshot';
    end if;
    select to_jsonb(l) into v_old from kbfs.links l where base_id = p_base and agent_id = v_agent;
    update kbfs.links l set (read_only, may_empty, review, continues, scopes, alias, snapshot) = (
        select read_only, may_empty and not read_only, review, continues and review, scopes, alias, snapshot
        from jsonb_populate_record(l, p_terms))
    where base_id = p_base and agent_id = v_agent
    returning kbfs.differences(v_old, to_jsonb(l),
                               '{"scopes": "write", "alias": "folder", "snapshot": "at"}')
    into v_changed;
    perform kbfs.check_folders(v_agent);
    if v_is_new or v_changed is not null then
        perform kbfs.add_event(
            case when v_is_new then 'link.created' else 'link.changed' end, kbfs.signed(p_author), p_base,
            jsonb_build_object('agent', p_agent, 'changed', case when not v_is_new then v_changed end),
            v_agent);
    end if;
end $$;

create or replace function kbfs.unlink(p_agent text, p_base bigint, p_author text) returns boolean
language plpgsql as $$
declare
    v_agent constant bigint := (select id from kbfs.agents where name = p_agent for no key update);
    v_is_final constant boolean := kbfs.person() is null;
begin
    perform kbfs.require_owning(p_base);
    with gone as (delete from kbfs.links l where (base_id, agent_id) = (p_base, v_agent)
                  returning to_jsonb(l) - '{base_id,agent_id}'::text[] as terms)
    insert into kbfs.past_links select p_base, v_agent, v_is_final, terms from gone;
    if not found then
        -- An owner of the base was first, and the store's owner now takes their way back.
        update kbfs.past_links set is_final = true
        where (base_id, agent_id) = (p_base, v_agent) and v_is_final and not is_final;
        return found;
    end if;
    perform kbfs.add_event(
        'link.removed', kbfs.signed(p_author), p_base, jsonb_build_object('agent', p_agent), v_agent);
    return true;
end $$;

-- The agents that the caller could link to a base again.
create or replace function kbfs.unlinked(p_base bigint) returns setof text language plpgsql stable as $$
begin
    perform kbfs.require_owning(p_base);
    return query
        select a.name::text from kbfs.past_links l join kbfs.agents a on a.id = l.agent_id
        where l.base_id = p_base
          and (kbfs.person() is null or not l.is_final or kbfs.home_of(a.name) = p_base)
        order by a.name;
end $$;

-- The paths of a link's scopes that are live, or of those in the trash. It is null if it has none.
create or replace function kbfs.scope_paths(p_link kbfs.links, p_live boolean) returns text[]
language sql stable as $$
    select array(select kbfs.path_of(p_link.base_id, n.id) collate "C"
                 from unnest(p_link.scopes) as scope, kbfs.node(p_link.base_id, scope) n
                 where (n.live is true) = p_live order by 1)
    where p_link.scopes is not null
$$;

-- A pinned link is read-only, and its own terms are in the last four columns. Those have today's
-- names of folders, so the pinned agent does not get them.
create or replace function kbfs_api.links(p_agent text)
returns table (agent text, base text, read_only boolean, may_empty boolean, review boolean,
               continues boolean, write text[], folder text, pinned_at timestamptz,
               snapshot text, revision bigint, deleted text[],
               own_read_only boolean, own_may_empty boolean, own_write text[], own_deleted text[])
language sql stable as $$
    select a.name, b.name, l.read_only or s.id is not null, l.may_empty and s.id is null, l.review,
           l.continues, case when s.id is null then kbfs.scope_paths(l, true) end,
           coalesce(l.alias, b.name), s.at, s.name, s.revision,
           case when s.id is null then kbfs.scope_paths(l, false) end, own.*
    from kbfs.links l join kbfs.agents a on a.id = l.agent_id join kbfs.bases b on b.id = l.base_id
    left join kbfs.snapshots s on s.id = l.snapshot
    left join lateral (select l.read_only, l.may_empty, kbfs.scope_paths(l, true), kbfs.scope_paths(l, false)
                       where s.id is not null and kbfs.may_read(b.id)) own on true
    where a.id = coalesce(kbfs.caller(), a.id) and a.name = coalesce(p_agent, a.name)
      and (kbfs.may_read(b.id) or kbfs.may_see(s.id))
    order by a.name, b.name
$$;
