-- What only the store's owner does to bases and their members.

create or replace function kbfs.create_base(p_name text, p_root uuid, p_mtime bigint) returns boolean
language plpgsql as $$
begin
    with base as (
        insert into kbfs.bases (name, root) values (p_name, p_root)
        on conflict do nothing returning id)
    insert into kbfs.nodes (base_id, id, name, kind, live, version, size, mode, mtime,
                            revision, written, placed)
    select id, p_root, '', 'folder', true, 0, 0, 493 /* 0755 */, p_mtime, 0, 0, 0 from base;
    -- A call that is repeated after a lost answer finds its own root.
    return exists (select from kbfs.bases where name = p_name and root = p_root);
end $$;

-- A setting that p_settings leaves out stays as it is. It is one statement, so that two changes at
-- once lose no denied term.
create or replace function kbfs.configure_base(p_base bigint, p_settings jsonb) returns void
language sql as $$
    update kbfs.bases b
    set (max_size, max_delete, max_delete_is_percent, retention, block_secrets) = (
            select max_size, max_delete, max_delete_is_percent, retention, block_secrets
            from jsonb_populate_record(b, p_settings)),
        deny = array(
            (select unnest(deny) union select jsonb_array_elements_text(p_settings -> 'deny'))
            except select jsonb_array_elements_text(p_settings -> 'allow') order by 1)
    where id = p_base
$$;

create or replace function kbfs.delete_base(p_base bigint) returns void language sql as $$
    delete from kbfs.run_bases where base_id = p_base;
    delete from kbfs.bases where id = p_base;
    delete from kbfs.journal where base_id = p_base;
    delete from kbfs.history where base_id = p_base;
    delete from kbfs.nodes where base_id = p_base;
    delete from kbfs.blobs where base_id = p_base;
$$;

create or replace function kbfs.members(p_person text, p_base text)
returns table ("user" text, base text, role text) language sql stable as $$
    select m.person, b.name, m.role::text from kbfs.members m join kbfs.bases b on b.id = m.base_id
    where (p_person is null or m.person = p_person) and (p_base is null or b.name = p_base)
      and kbfs.is_shown(b.id)
    order by b.name, m.person
$$;

create or replace function kbfs.add_member(p_base bigint, p_person text, p_role text) returns void
language sql as $$
    insert into kbfs.members (base_id, person, role) values (p_base, p_person, p_role::kbfs.role)
    on conflict (person, base_id) do update set role = excluded.role
$$;

create or replace function kbfs.remove_member(p_base bigint, p_person text) returns boolean
language plpgsql as $$
begin
    delete from kbfs.members where base_id = p_base and person = p_person;
    return found;
end $$;
