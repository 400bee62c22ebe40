-- The files of this folder are the one current definition of every function. An upgrade applies
-- them all, in the order of their names. It replaces functions in place and drops none, so a call
-- that was waiting for the upgrade's locks still finds all that it needs.

-- Raises an error whose next step each front end words for itself. p_remedy is a name in
-- core/remedies.py. The message has p_advice, for client 1 and for a person at psql.
create or replace function kbfs.fail(
    p_code text, p_cause text, p_remedy text, p_advice text, p_details json default '{}')
returns void language plpgsql stable as $$
begin
    raise '%; %.', p_cause, p_advice using errcode = p_code, detail = json_build_object(
        'cause', p_cause || '.', 'remedy', p_remedy, 'details', p_details);
end $$;

create or replace function kbfs.oldest_client() returns integer language plpgsql stable as $$
begin
    return (select coalesce(oldest_client, version) from kbfs.migrations
            order by version desc limit 1);
end $$;

-- What a client asks first: whether the store serves it, and whether it has an upgrade to make.
create or replace function kbfs_api.schema()
returns table (format integer, oldest_client integer, release text, digest text)
language sql stable as $$
    select (select max(version) from kbfs.migrations), kbfs.oldest_client(), release, digest
    from kbfs.functions
$$;
