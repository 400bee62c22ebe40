-- What only client 1, which is kbfs 0.1, calls. It reads records by position, so these put
-- the answers of the current functions in its order. This file can go when its service ends.

-- Client 1 refuses a store that gives more than 1 here.
create or replace function kbfs_api.schema_version() returns integer language sql stable as $$
    select kbfs.oldest_client()
$$;

create or replace function kbfs_api.base(p_name text)
returns json language plpgsql stable as $$
begin
    return kbfs_api.base(p_name, 1);
end $$;

create or replace function kbfs_api.lookup(p_base bigint, p_folder uuid, p_name text)
returns json language plpgsql stable as $$
begin
    return (select kbfs.as_array(n) from kbfs_api.node_at(p_base, p_folder, p_name) n);
end $$;

create or replace function kbfs_api.listing(p_base bigint, p_folder uuid)
returns json language plpgsql stable as $$
begin
    return (select coalesce(json_agg(kbfs.as_array(n)), '[]')
            from kbfs_api.nodes_in(p_base, p_folder) n);
end $$;

create or replace function kbfs_api.tree(p_base bigint, p_folder uuid)
returns table (path text, node json) language plpgsql stable as $$
begin
    return query select b.path, kbfs.as_array(b.node) from kbfs_api.nodes_below(p_base, p_folder) b;
end $$;

create or replace function kbfs_api.changes(
    p_base bigint, p_after bigint, p_upto bigint, p_folders text[], p_limit integer)
returns json language plpgsql stable as $$
begin
    return (select coalesce(json_agg(kbfs.as_array(n)), '[]')
            from kbfs_api.nodes_changed(p_base, p_after, p_upto, p_folders, p_limit) n);
end $$;

-- The first row is the header, with its three values in `size`, `name` and `live`.
create or replace function kbfs_api.changes_since(
    p_base bigint, p_after bigint, p_mark text, p_also jsonb)
returns table (id text, parent text, name text, kind text, version integer, size bigint,
               content text, mode integer, mtime bigint, live boolean)
language plpgsql stable as $$
begin
    select newest, mark, is_everything into size, name, live
    from kbfs_api.feed_header(p_base, p_after, p_mark);
    return next;
    return query select n.id, n.parent, n.name, n.kind, n.version, n.size, n.hash, n.mode, n.mtime,
                        n.live from kbfs_api.nodes_since(p_base, live, p_after, p_also) n;
end $$;

create or replace function kbfs_api.folders(p_base bigint, p_tops jsonb)
returns json language plpgsql stable as $$
begin
    return (select coalesce(json_agg(json_build_array(id, parent, name)), '[]')
            from kbfs_api.folders_below(p_base, p_tops));
end $$;

create or replace function kbfs_api.sift(p_base bigint, p_ask jsonb)
returns json language plpgsql stable as $$
begin
    return (select coalesce(json_agg(json_build_array(id, parent, name, hash, size)), '[]')
            from kbfs_api.sifted(p_base, p_ask));
end $$;

create or replace function kbfs_api.trash(p_base bigint, p_names jsonb)
returns table (path text, node json, author text, at timestamptz)
language plpgsql stable as $$
begin
    return query select t.path, kbfs.as_array(t.node), t.author, t.at
                 from kbfs_api.trash_around(p_base, p_names) t;
end $$;

create or replace function kbfs_api.entry(p_base bigint, p_node uuid)
returns json language plpgsql stable as $$
begin
    return (select json_build_array(id, path, kind, version, size, mtime, author)
            from kbfs_api.entry_of(p_base, p_node));
end $$;

create or replace function kbfs_api.browse(
    p_base bigint, p_folder uuid, p_folders boolean, p_after text, p_limit integer)
returns setof json language plpgsql stable as $$
begin
    return query select json_build_array(id, path, kind, version, size, mtime, author)
                 from kbfs_api.entries_in(p_base, p_folder, p_folders, p_after, p_limit);
end $$;

create or replace function kbfs_api.find(
    p_base bigint, p_start text, p_pattern text, p_skip integer, p_limit integer)
returns setof json language plpgsql stable as $$
begin
    return query select json_build_array(id, path, kind, version, size, mtime, author)
                 from kbfs_api.entries_named(p_base, p_start, p_pattern, p_skip, p_limit);
end $$;

create or replace function kbfs_api.links(p_agent text)
returns table (agent text, base text, read_only boolean, may_empty boolean)
language sql stable as $$
    select agent, base, read_only, may_empty from kbfs_api.link_terms(p_agent)
$$;

create or replace function kbfs_api.poll(p_run text)
returns table (base bigint, revision bigint, read_only boolean, max_size bigint, rules json)
language plpgsql as $$
begin
    return query select p.base, p.revision, p.read_only, p.max_size, p.rules
                 from kbfs_api.poll_links(p_run) p;
end $$;

create or replace function kbfs_api.glimpses(p_runs jsonb) returns table (changed bigint, path text)
language sql stable as $$
    select changed, path from kbfs_api.glimpses_in(p_runs, null)
$$;
