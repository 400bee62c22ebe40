-- Tokens, with which a caller reaches the store through `kbfs serve`.
--
-- That server connects as the store's owner. Each statement that it runs for a caller begins with
-- kbfs.enter, which names the token for the rest of that transaction and no longer. The checks in
-- 02_access.sql then hold the caller to the token's rights.

-- Admits a token to one call. p_base is the base that an owner's call is about, if it has one.
create or replace function kbfs.enter(p_digest bytea, p_call text, p_owner_only boolean, p_base bigint)
returns boolean language plpgsql as $$
declare
    v_token kbfs.tokens;
begin
    select * into v_token from kbfs.tokens where digest = p_digest;
    if not found then
        raise 'The store does not know this token; ask its owner for one.' using errcode = 'KB002';
    elsif v_token.revoked_at is not null or v_token.expires_at <= now() then
        raise 'Token % %; ask the store''s owner for a new one.', v_token.id,
            case when v_token.revoked_at is null then 'has expired' else 'was revoked' end
            using errcode = 'KB002';
    end if;
    perform set_config('kbfs.token', v_token.id, true);
    if v_token.agent_id is not null or v_token.person <> current_setting('kbfs.person', true) then
        perform set_config('kbfs.person', '', true);  -- only the owner may look as somebody else
    end if;
    if p_owner_only and not kbfs.may_administer(v_token, p_call, p_base) then
        raise 'This token may not do that; ask the store''s owner.' using errcode = 'KB002';
    end if;
    return true;
end $$;

create or replace function kbfs.is_sign_in(p_id text) returns boolean language sql immutable as $$
    select starts_with(p_id, 'oauth-')
$$;

-- Whether a token may make one of the owner's calls. A call that is not named here takes an owner's
-- token that may write, and that has the call's base, or all bases if the call has none.
create or replace function kbfs.may_administer(p_token kbfs.tokens, p_call text, p_base bigint)
returns boolean language sql stable as $$
    select case
        when p_token.agent_id is not null then false
        -- These are the server's own. The first would show the webhooks' secrets.
        when p_call in ('claim_webhooks', 'record_progress', 'claim_upkeep', 'renew_upkeep',
                        'end_upkeep') then false
        when p_token.read_only
             and p_call not in ('check', 'inventory', 'lags', 'members', 'prunable', 'settings_log',
                                'tokens', 'unlinked', 'webhooks')
            then false
        -- Those three calls hold a person to the tokens that are theirs to manage.
        when p_token.person is not null and p_call in ('create_token', 'tokens', 'revoke_token') then
            not kbfs.is_sign_in(p_token.id)
        when p_token.person is not null then
            p_call in ('configure_base', 'prunable', 'settings_log', 'link', 'unlink', 'unlinked',
                       'start_index', 'build_index', 'index_from_end', 'count_segments', 'drop_index',
                       'inventory', 'redact', 'create_snapshot', 'delete_snapshot')
            and kbfs.token_allows(p_base, 'viewer') and kbfs.has_role(p_token.person, p_base, 'owner')
        -- These two lists leave out the bases that the token lacks.
        else p_token.bases is null or p_call in ('lags', 'members') or p_base = any(p_token.bases)
        end is true
$$;

-- Admits a person whom the server's identity provider has named, if they have a role anywhere. One
-- row stands for all their access tokens, on every replica. This gives its digest, which is longer
-- than any SHA-256, so no bearer token leads to that row.
create or replace function kbfs.sign_in(p_person text) returns bytea language plpgsql as $$
declare
    v_hash constant bytea := sha256(convert_to(p_person, 'UTF8'));
    v_digest constant bytea := 'oauth'::bytea || v_hash;
begin
    if not exists (select from kbfs.members where person = p_person) then
        return null;
    end if;
    insert into kbfs.tokens (id, digest, person, read_only)
    values ('oauth-' || left(encode(v_hash, 'hex'), 32), v_digest, p_person, false)
    on conflict do nothing;
    return v_digest;
end $$;

-- A person manages their own tokens, and those of the own agents of the bases that they own. A token
-- that is narrowed to some bases does not get to its holder's others.
create or replace function kbfs.may_manage(t kbfs.tokens) returns boolean language plpgsql stable as $$
begin
    return kbfs.person() is null
        or t.person is not distinct from kbfs.person() and (kbfs.token()).bases is null
        or kbfs.person_owns(kbfs.home_of((select name from kbfs.agents where id = t.agent_id)));
end $$;

create or replace function kbfs.tokens(p_id text, p_all boolean)
returns table (id text, agent text, "user" text, bases text[], read_only boolean,
               created timestamptz, expires timestamptz, state text, maker text)
language sql stable as $$
    select t.id, a.name, t.person,
           case when t.bases is not null then
               array(select name::text from kbfs.bases b where b.id = any(t.bases)
                       and (kbfs.person() is null or kbfs.has_role(kbfs.person(), b.id, 'viewer'))
                     order by name) end,
           t.read_only, t.created_at, t.expires_at, state, t.maker
    from kbfs.tokens t left join kbfs.agents a on a.id = t.agent_id, lateral (
        select case when revoked_at is not null then 'revoked'
                    when expires_at <= now() then 'expired' else 'valid' end as state) s
    where (p_id is null and not kbfs.is_sign_in(t.id) or t.id = p_id) and (p_all or state = 'valid')
      and (kbfs.may_manage(t) or p_id = (kbfs.token()).id)
    order by t.created_at, t.id
$$;

create or replace function kbfs_api.own_token()
returns table (id text, agent text, "user" text, bases text[], read_only boolean,
               created timestamptz, expires timestamptz, state text, maker text)
language sql stable as $$
    select t.* from kbfs.token() own, kbfs.tokens(own.id, true) t
    where own.id is not null and pg_has_role(session_user, current_user, 'member')
$$;

create or replace function kbfs.add_token_event(p_type text, p_id text, p_author text) returns void
language plpgsql as $$
begin
    perform kbfs.add_event(
        p_type, kbfs.signed(p_author), null,
        jsonb_build_object('token', t.id, 'agent', a.name, 'user', t.person))
    from kbfs.tokens t left join kbfs.agents a on a.id = t.agent_id where t.id = p_id;
end $$;

-- A person makes tokens only for the own agent of a base that they own, and for that base alone. Such
-- a token lasts no longer than their role, or than the token with which they make it.
create or replace function kbfs.create_token(p_id text, p_digest bytea, p_grant jsonb, p_author text)
returns void language plpgsql as $$
declare
    v_agent constant bigint := (select id from kbfs.agents where name = p_grant ->> 'agent');
    v_home constant bigint := kbfs.home_of(p_grant ->> 'agent');
    v_maker constant text := kbfs.person();
    v_latest timestamptz;
begin
    if v_maker is not null then
        -- With this lock, a removal of the role either comes first, or finds the new token.
        perform from kbfs.members where (person, base_id) = (v_maker, v_home) for share;
        if not kbfs.person_owns(v_home) or p_grant ->> 'user' is not null then
            raise 'You can make tokens only for the agents BASE/NAME of a base that you own.'
                using errcode = 'KB002';
        end if;
        p_grant := p_grant || jsonb_build_object('bases', array[v_home]);
        v_latest := (kbfs.token()).expires_at;
    end if;
    if p_grant ->> 'agent' is not null and v_agent is null then
        perform kbfs.fail(
            'KB005', format('There is no agent "%s"', p_grant ->> 'agent'),
            'CREATE_AGENT', json_build_object('agent', p_grant ->> 'agent'));
    end if;
    insert into kbfs.tokens (id, digest, agent_id, person, bases, read_only, expires_at, maker)
    select p_id, p_digest, v_agent, "user", bases, read_only,
           least(now() + make_interval(secs => seconds), v_latest), v_maker
    from jsonb_to_record(p_grant) as g("user" text, bases bigint[], read_only boolean, seconds bigint)
    on conflict (id) do nothing;
    if found then
        perform kbfs.add_token_event('token.created', p_id, p_author);
    end if;
end $$;

-- The token's runs cannot end by themselves any more, so their journals are held at once.
create or replace function kbfs.end_token(p_id text, p_author text) returns void
language plpgsql as $$
begin
    update kbfs.tokens set revoked_at = now() where id = p_id and revoked_at is null;
    if found then
        perform kbfs.add_token_event('token.revoked', p_id, p_author);
    end if;
    perform kbfs.end_run(id, 'interrupted') from kbfs.runs
    where state = 'running' and token = p_id order by id;
end $$;

create or replace function kbfs.revoke_token(p_id text, p_author text) returns void
language plpgsql as $$
begin
    if kbfs.is_sign_in(p_id) then
        raise 'That stands for a person''s sign-ins, and is no token; take their roles away instead.'
            using errcode = 'KB005';
    end if;
    perform kbfs.end_token(id, p_author) from kbfs.tokens(p_id, true);
end $$;

-- Ends the tokens that a person has made for a base, unless they still own it.
create or replace function kbfs.end_tokens_made(p_person text, p_base bigint, p_author text) returns void
language plpgsql as $$
begin
    perform kbfs.end_token(id, p_author) from kbfs.tokens
    where maker = p_person and p_base = any(bases) and revoked_at is null
      and not kbfs.has_role(p_person, p_base, 'owner') order by id;
end $$;

-- Keeps a part of a large request. p_most bounds the bytes that one token may have waiting.
create or replace function kbfs.keep_part(p_upload text, p_number integer, p_data bytea, p_most bigint)
returns boolean language plpgsql as $$
declare
    v_token constant text := (kbfs.token()).id;
begin
    if (select sum(length(data)) from kbfs.parts where token = v_token) > p_most then
        return false;
    end if;
    insert into kbfs.parts (token, upload, number, data) values (v_token, p_upload, p_number, p_data)
    on conflict do nothing;
    return true;
end $$;

create or replace function kbfs.take_parts(p_upload text, p_count integer) returns setof bytea
language sql as $$
    with taken as (
        delete from kbfs.parts where token = (kbfs.token()).id and upload = p_upload
        returning number, data)
    select data from taken where number < p_count order by number
$$;

-- Claims a request. If an earlier attempt has, this gives its answer, or null if it has none yet.
create or replace function kbfs.claim_request(p_request text, out is_first boolean, out answer bytea)
language plpgsql as $$
declare
    v_token constant text := (kbfs.token()).id;
begin
    insert into kbfs.answers (token, request) values (v_token, p_request) on conflict do nothing;
    is_first := found;
    select a.answer into answer from kbfs.answers a where token = v_token and request = p_request;
end $$;

create or replace function kbfs.keep_answer(p_request text, p_answer bytea) returns void
language sql as $$
    update kbfs.answers set answer = p_answer where token = (kbfs.token()).id and request = p_request
$$;

-- A client that has died may have left the first parts of a request, and none asks again this late.
create or replace function kbfs.forget_requests() returns void language sql as $$
    delete from kbfs.parts where ctid = any(array(
        select ctid from kbfs.parts where at < now() - interval '10 minutes' for update skip locked));
    delete from kbfs.answers where ctid = any(array(
        select ctid from kbfs.answers where at < now() - interval '1 hour' for update skip locked));
$$;
