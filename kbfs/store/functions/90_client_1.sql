-- What only client 1, which is kbfs 0.1, calls. This file can go when a migration ends its service.

-- Client 1 refuses a store that gives more than 1 here.
create or replace function kbfs_api.schema_version() returns integer language sql stable as $$
    select kbfs.oldest_client()
$$;
