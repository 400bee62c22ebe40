-- The records inside the answers that are JSON. Each is an object, so a client finds its fields by
-- name and passes over those that it does not know. Client 1 gets arrays, and takes no new field.

create or replace function kbfs.as_array(n kbfs.node_fields) returns json language sql stable as $$
    select case when n.kind is null then to_json(n.id) else json_build_array(
        n.id, n.parent, n.name, n.kind, n.version, n.size, n.hash, n.mode, n.mtime, n.live,
        n.revision, n.written, n.placed, n.placed_by, n.maker, n.rewritten) end
$$;

create or replace function kbfs.node_json(n kbfs.nodes, p_id uuid, p_client integer) returns json
language sql stable as $$
    select case p_client when 1 then kbfs.as_array(kbfs.fields(n, p_id))
                         else to_json(kbfs.fields(n, p_id)) end
$$;

create or replace function kbfs.departure_json(h kbfs.history, p_client integer) returns json
language sql stable as $$
    select case p_client when 1 then json_build_array(h.node, h.old_placed, h.revision)
        else json_build_object('node', h.node, 'arrived', h.old_placed, 'left', h.revision) end
$$;

create or replace function kbfs.rules_json(b kbfs.bases, p_client integer) returns json
language sql stable as $$
    select case when not b.block_secrets and b.deny = '{}' then null
                when p_client = 1 then json_build_array(b.deny, b.block_secrets)
                else json_build_object('deny', b.deny, 'block_secrets', b.block_secrets) end
$$;

create or replace function kbfs.base_json(
    b kbfs.bases, p_root kbfs.nodes, p_revision bigint, p_read_only boolean, p_client integer)
returns json language sql stable as $$
    select (jsonb_build_object(
        'id', b.id, 'name', b.name, 'revision', p_revision, 'read_only', p_read_only,
        'max_size', b.max_size, 'root', kbfs.node_json(p_root, b.root, p_client),
        'rules', kbfs.rules_json(b, p_client))
        || case p_client when 1 then '{}' else jsonb_build_object(
               'has_index', exists (select from kbfs.indexes where base_id = b.id)) end)::json
$$;
