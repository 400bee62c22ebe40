-- What only the store's owner does to bases and their members.

create or replace function kbfs.create_base(p_name text, p_root uuid, p_mtime bigint, p_author text)
returns boolean language plpgsql as $$
declare
    v_base bigint;
begin
    insert into kbfs.bases (name, root) values (p_name, p_root)
    on conflict do nothing returning id into v_base;
    if found then
        insert into kbfs.nodes (base_id, id, name, kind, live, version, size, mode, mtime,
                                revision, written, placed)
        values (v_base, p_root, '', 'folder', true, 0, 0, 493 /* 0755 */, p_mtime, 0, 0, 0);
        perform kbfs.add_event('base.created', p_author, v_base, '{}');
    end if;
    -- A call that is repeated after a lost answer finds its own root.
    return exists (select from kbfs.bases where name = p_name and root = p_root);
end $$;

-- A setting that p_settings leaves out stays as it is. The base is locked first, so that two changes
-- at once lose no denied term. The quota is what the store grants to a base, so whoever has only
-- some bases cannot change it.
create or replace function kbfs.configure_base(p_base bigint, p_settings jsonb, p_author text)
returns void language plpgsql as $$
declare
    v_old constant jsonb := (select to_jsonb(b) from kbfs.bases b where id = p_base for no key update);
    v_changed text[];
begin
    if p_settings -> 'quota' <> v_old -> 'quota' and not kbfs.sees_all() then
        raise 'Only the store''s owner can change a base''s quota; ask whoever runs kbfs.'
            using errcode = 'KB002';
    end if;
    update kbfs.bases b
    set (max_size, max_delete, max_delete_is_percent, retention, block_secrets, quota, run_quota) = (
            select max_size, max_delete, max_delete_is_percent, retention, block_secrets, quota, run_quota
            from jsonb_populate_record(b, p_settings)),
        deny = array(
            (select unnest(deny) union select jsonb_array_elements_text(p_settings -> 'deny'))
            except select jsonb_array_elements_text(p_settings -> 'allow') order by 1)
    where id = p_base
    returning kbfs.differences(v_old, to_jsonb(b), '{"max_delete_is_percent": "max_delete"}')
    into v_changed;
    update kbfs.bases set reserve = kbfs.full_reserve(documents)
    where id = p_base and p_settings ? 'quota' and kbfs.sees_all();
    -- gc runs by itself, so a shorter retention waits for a week, in which it can be taken back.
    update kbfs.bases
    set gc_waits_until = case when retention is not null then
        greatest(gc_waits_until, now() + interval '7 days') end
    where id = p_base and 'retention' = any(v_changed)
      and (retention >= (v_old ->> 'retention')::interval) is not true;
    if v_changed && array['deny', 'block_secrets'] then
        delete from kbfs.texts where base_id = p_base and cause = 'denied';  -- to be judged again
    end if;
    if v_changed is not null then
        perform kbfs.add_event(
            'base.configured', kbfs.signed(p_author), p_base, jsonb_build_object('changed', v_changed));
    end if;
end $$;

-- The base's events stay, for readers who have yet to get them. They have none of its paths.
create or replace function kbfs.delete_base(p_base bigint, p_author text) returns void
language plpgsql as $$
begin
    delete from kbfs.run_bases where base_id = p_base;
    perform from kbfs.bases where id = p_base for update;  -- so that this is its last event
    if found then
        perform kbfs.add_event('base.deleted', p_author, p_base, '{}');
    end if;
    -- A later base of this name must not meet the tokens and credentials of this one's own agents.
    update kbfs.agents set name = format('/%s/%s', p_base, name) where kbfs.home_of(name) = p_base;
    delete from kbfs.bases where id = p_base;
    delete from kbfs.upkeep where base_id = p_base;
    delete from kbfs.journal where base_id = p_base;
    delete from kbfs.history where base_id = p_base;
    delete from kbfs.nodes where base_id = p_base;
    delete from kbfs.blobs where base_id = p_base;
    delete from kbfs.usage where base_id = p_base;
end $$;

create or replace function kbfs.members(p_person text, p_base text)
returns table ("user" text, base text, role text) language sql stable as $$
    select m.person, b.name, m.role::text from kbfs.members m join kbfs.bases b on b.id = m.base_id
    where (p_person is null or m.person = p_person) and (p_base is null or b.name = p_base)
      and kbfs.is_shown(b.id)
    order by b.name, m.person
$$;

create or replace function kbfs.add_member(p_base bigint, p_person text, p_role text, p_author text)
returns void language plpgsql as $$
declare
    v_was_member constant boolean := kbfs.has_role(p_person, p_base, 'viewer');
begin
    insert into kbfs.members as m (base_id, person, role) values (p_base, p_person, p_role::kbfs.role)
    on conflict (person, base_id) do update set role = excluded.role where m.role <> excluded.role;
    if found then
        perform kbfs.add_event(case when v_was_member then 'member.changed' else 'member.added' end,
                               p_author, p_base, jsonb_build_object('user', p_person, 'role', p_role));
        perform kbfs.end_tokens_made(p_person, p_base, p_author);
    end if;
end $$;

create or replace function kbfs.remove_member(p_base bigint, p_person text, p_author text)
returns boolean language plpgsql as $$
begin
    delete from kbfs.members where base_id = p_base and person = p_person;
    if not found then
        return false;
    end if;
    perform kbfs.add_event('member.removed', p_author, p_base, jsonb_build_object('user', p_person));
    perform kbfs.end_tokens_made(p_person, p_base, p_author);
    return true;
end $$;
