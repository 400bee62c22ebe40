-- What the web page reads: listings a page at a time, and the targets of a document's links.
--
-- A listing continues from a key in an index, so a page costs the same however large the base is.

create or replace function kbfs.entry_of(n kbfs.nodes, p_path text)
returns setof kbfs.entry_fields language sql stable as $$
    select n.id::text, p_path, n.kind::text, n.version, n.size, n.mtime,
           (select author from kbfs.runs where id = n.written_by)
$$;

create or replace function kbfs_api.entry_of(p_base bigint, p_node uuid)
returns setof kbfs.entry_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query select e.* from kbfs.node_seen(p_base, v_at, p_node) n,
                                 kbfs.entry_of(n, coalesce(kbfs.path_seen(p_base, v_at, p_node), '')) e
                 where n.live;
end $$;

create or replace function kbfs_api.entries_in(
    p_base bigint, p_folder uuid, p_folders boolean, p_after text, p_limit integer)
returns setof kbfs.entry_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    if v_at is not null then
        return query select e.* from (
            select n from kbfs.children_seen(p_base, v_at, p_folder) n
            where (n.kind = 'folder') = p_folders
              and (kbfs.sort_key(name), name) > (kbfs.sort_key(p_after), p_after)
            order by kbfs.sort_key(name), name limit p_limit) page, kbfs.entry_of(page.n, (page.n).name) e;
        return;
    end if;
    return query select e.* from kbfs.nodes n, kbfs.entry_of(n, n.name) e
                 where base_id = p_base and parent = p_folder and live and name <> ''
                   and (n.kind = 'folder') = p_folders
                   and (kbfs.sort_key(name), name) > (kbfs.sort_key(p_after), p_after)
                 order by kbfs.sort_key(name), name limit p_limit;
end $$;

-- The entries whose names start with p_start, in ASCII's lower case, and match p_pattern.
create or replace function kbfs_api.entries_named(
    p_base bigint, p_start text, p_pattern text, p_skip integer, p_limit integer)
returns setof kbfs.entry_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select e.* from (
            select n from kbfs.named_seen(p_base, v_at, p_start, p_start || chr(1114111)) n
            where name ~ p_pattern offset p_skip limit p_limit) found,
            kbfs.entry_of(found.n, kbfs.path_seen(p_base, v_at, (found.n).id)) e;
end $$;

-- The same, where the folder's name also matches p_folder, and the whole path p_path. The folder's
-- name is tested first, as that takes one probe and a path takes many.
create or replace function kbfs_api.entries_by_path(
    p_base bigint, p_start text, p_pattern text, p_folder text, p_path text, p_skip integer,
    p_limit integer)
returns setof kbfs.entry_fields language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select e.* from (
            select n from kbfs.named_seen(p_base, v_at, p_start, p_start || chr(1114111)) n
            where name ~ p_pattern
              and (select name ~ p_folder from kbfs.node_seen(p_base, v_at, n.parent))
            offset 0) found,
            kbfs.entry_of(found.n, kbfs.path_seen(p_base, v_at, (found.n).id)) e
        where e.path ~ p_path offset p_skip limit p_limit;
end $$;

-- How many documents are below a folder, up to p_limit.
create or replace function kbfs_api.count_below(p_base bigint, p_folder uuid, p_limit integer)
returns bigint language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return (
        with recursive down as (
            select p_folder as id
            union all
            select n.id from down, kbfs.subfolders_seen(p_base, v_at, down.id) n
        )
        select count(*) from (
            select from down, kbfs.children_seen(p_base, v_at, down.id) n
            where n.kind <> 'folder' limit p_limit) documents);
end $$;

-- A page of the trash, with the most recently deleted document first.
create or replace function kbfs_api.browse_trash(p_base bigint, p_revision bigint, p_after uuid,
                                      p_limit integer)
returns table (revision bigint, id text, path text, version integer, size bigint, author text,
               run text, at timestamptz)
language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select n.placed, n.id::text, kbfs.path_seen(p_base, v_at, n.id), n.version, n.size,
               (select r.author from kbfs.runs r where r.id = n.placed_by), n.placed_by::text,
               (select h.at from kbfs.as_of(p_base, n.id, n.placed) h)
        from (select * from (
                  (select * from kbfs.nodes x
                   where x.base_id = p_base and x.live is null and x.kind <> 'folder'
                     and (-x.placed, x.id) > (-p_revision, p_after) and (v_at is null or x.revision <= v_at)
                   order by -x.placed, x.id limit p_limit)
                  union all
                  select * from kbfs.changed_since(p_base, v_at) x
                  where v_at is not null and x.live is null and x.kind <> 'folder'
                    and (-x.placed, x.id) > (-p_revision, p_after)) x
              order by -x.placed, x.id limit p_limit) n
        order by -n.placed, n.id;
end $$;

create or replace function kbfs_api.browse_journal(p_base bigint, p_run text, p_after uuid, p_limit integer)
returns setof jsonb language plpgsql stable as $$
begin
    perform kbfs.require_read(p_base);
    return query select entry from kbfs.journal
                 where base_id = p_base and run_id = p_run and node > p_after
                 order by node limit p_limit;
end $$;

-- For each run: how many documents it changed, up to 100, and where one of them is, or else a folder
-- that it made or deleted. With p_base, only that base counts.
create or replace function kbfs_api.glimpses(p_runs jsonb, p_base text)
returns table (changed bigint, base text, path text)
language plpgsql stable as $$
begin
    return query
        select g.changed, (select name::text from kbfs.bases where id = g.base),
               kbfs.path_seen(g.base, (kbfs.pin(g.base)).revision, g.node)
        from jsonb_array_elements_text(p_runs) with ordinality as r(id, rank), lateral (
            select count(distinct (base_id, node)) filter (where counts) as changed,
                   (array_agg(base_id order by not counts))[1] as base,
                   (array_agg(node order by not counts))[1] as node
            from (select h.* from kbfs.run_bases p, kbfs.pin(p.base_id) pin, lateral (
                      (select base_id, node, true as counts from kbfs.history
                       where base_id = p.base_id and run_id = p.run_id and action <> 'erase'
                         and (pin.id is null or revision <= pin.revision)
                         and (kind <> 'folder' or action = 'change')
                       limit 100)
                      union all
                      (select base_id, node, false from kbfs.history
                       where base_id = p.base_id and run_id = p.run_id and action <> 'erase'
                         and (pin.id is null or revision <= pin.revision)
                       limit 1)) h
                  where p.run_id = r.id and (kbfs.may_read(p.base_id) or pin.id is not null)
                    and (p_base is null or p.base_id = (select id from kbfs.bases where name = p_base))
                  limit 100) some_rows) g
        order by r.rank;
end $$;

-- How many holds, proposals and conflicts are open, up to 1,000.
create or replace function kbfs_api.waiting() returns bigint language sql stable as $$
    select count(*) from (
        select from kbfs.holds where state = 'open' and kbfs.may_read(base_id)
        union all
        select from kbfs.proposals where state = 'open' and agent_id = coalesce(kbfs.caller(), agent_id)
          and kbfs.may_read(base_id)
        union all
        select from kbfs.conflicts where state in ('open', 'overwrote') and kbfs.may_read(base_id)
          and kbfs.may_see_conflict(withheld, base_id, run_id)
        limit 1000) waiting
$$;

-- Resolves links. For each array of names in p_paths, it gives the node at that path, or else the
-- first symlink on the way. It tries both Unicode forms of each name, as macOS decomposes accents.
create or replace function kbfs_api.stops(p_base bigint, p_paths jsonb)
returns table (rank bigint, depth integer, content text, entry kbfs.entry_fields)
language plpgsql stable as $$
declare
    v_root uuid;
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    select root into v_root from kbfs.bases where id = p_base;
    return query
        with recursive down as (
            select a.rank, a.names, 0 as depth, v_root as id, 'folder' as kind, '' collate "C" as path
            from jsonb_array_elements(p_paths) with ordinality as a(names, rank)
            union all
            select d.rank, d.names, d.depth + 1, c.id, c.kind::text, ltrim(d.path || '/' || c.name, '/')
            from down d, jsonb_array_element_text(d.names, d.depth) as written, lateral (
                select n.id, n.kind, n.name
                from unnest(array[written, normalize(written, nfc), normalize(written, nfd)]) as form,
                     kbfs.child_seen(p_base, v_at, d.id, form) n
                limit 1) c
            where d.kind = 'folder' and written is not null
        )
        select d.rank, d.depth, encode(n.content, 'hex'), e
        from down d, kbfs.node_seen(p_base, v_at, d.id) n, kbfs.entry_of(n, d.path) e
        where d.kind = 'symlink' or d.depth = jsonb_array_length(d.names);
end $$;

-- Resolves wiki-links. Each item of p_asked has the spellings of a name, and perhaps of its folder's
-- name, and gets up to 100 entries. Only the first 2,000 nodes with one spelling are looked at.
create or replace function kbfs_api.namesakes(p_base bigint, p_asked jsonb)
returns table (rank bigint, entry kbfs.entry_fields) language plpgsql stable as $$
declare
    v_at bigint;
begin
    select * into p_base, v_at from kbfs.require_seen(p_base);
    return query
        select a.rank, e
        from jsonb_array_elements(p_asked) with ordinality as a(asked, rank), lateral (
            select some_of.n from jsonb_array_elements_text(asked -> 'names') as spelling, lateral (
                select n from kbfs.named_seen(p_base, v_at, spelling, spelling) n limit 2000) some_of
            where not asked ? 'folders' or asked -> 'folders' ? (
                select lower(name) from kbfs.node_seen(p_base, v_at, (some_of.n).parent))
            limit 100) found,
            kbfs.entry_of(found.n, kbfs.path_seen(p_base, v_at, (found.n).id)) e;
end $$;
