-- The store's format, and the clients that it serves.
--
-- The files of this folder are the current definition of every function. An upgrade applies them
-- all, in the order of their names, and replaces each function in place. Only a migration drops one.
--
-- Schema kbfs_api has what an agent's credential may call. Schema kbfs has the tables, the helpers,
-- and what only the owner may call. Parameters start with p_, and variables with v_.

-- Raises an error whose advice each front end words for itself. p_remedy is in model/errors.py.
create or replace function kbfs.fail(
    p_code text, p_cause text, p_remedy text, p_details json default '{}')
returns void language plpgsql stable as $$
begin
    raise '%.', p_cause using errcode = p_code, detail = json_build_object(
        'cause', p_cause || '.', 'remedy', p_remedy, 'details', p_details);
end $$;

-- A client's number is that of its newest migration.
create or replace function kbfs.oldest_client() returns integer language plpgsql stable as $$
begin
    return (select coalesce(oldest_client, version) from kbfs.migrations
            order by version desc limit 1);
end $$;

-- Stops a client that connected before an upgrade, and so has passed its own check of the format.
create or replace function kbfs.require_client(p_client integer) returns void
language plpgsql stable as $$
begin
    if p_client is null or p_client < kbfs.oldest_client() then
        raise 'The store was upgraded, and no longer serves this kbfs; upgrade kbfs.'
            using errcode = 'KB002';
    end if;
end $$;

-- What a client asks first: whether the store serves it, and whether it has an upgrade to make.
create or replace function kbfs_api.schema()
returns table (format integer, oldest_client integer, release text, digest text)
language sql stable as $$
    select (select max(version) from kbfs.migrations), kbfs.oldest_client(), release, digest
    from kbfs.functions
$$;

-- kbfs 0.1.0 asks this instead, and the answer makes it refuse the store.
create or replace function kbfs_api.schema_version() returns integer language sql stable as $$
    select kbfs.oldest_client()
$$;
