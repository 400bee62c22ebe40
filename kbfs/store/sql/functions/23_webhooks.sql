-- Webhooks, and the claims by which replicas of `kbfs serve` share the work of sending to them.
--
-- A webhook is a cursor into the events, which moves when its receiver has taken one. `due_at` keeps
-- other senders away: it is the end of a claim while one is at work, and of the pause after a failure.

create or replace function kbfs.add_webhook(p_id text, p_webhook jsonb, p_author text) returns void
language plpgsql as $$
begin
    insert into kbfs.webhooks (id, url, secret, base, types, sent)
    select p_id, url, secret, base, types, sent from jsonb_populate_record(null::kbfs.webhooks, p_webhook)
    on conflict do nothing;
    if found then
        perform kbfs.add_event('webhook.added', p_author, null, jsonb_build_object('webhook', p_id));
    end if;
end $$;

create or replace function kbfs.remove_webhook(p_id text, p_author text) returns boolean
language plpgsql as $$
begin
    delete from kbfs.webhooks where id = p_id;
    if not found then
        return false;
    end if;
    perform kbfs.add_event('webhook.removed', p_author, null, jsonb_build_object('webhook', p_id));
    return true;
end $$;

-- The age of the first event that a webhook has yet to get, or 0.
create or replace function kbfs.seconds_behind(w kbfs.webhooks) returns float language sql stable as $$
    select greatest(extract(epoch from now() - coalesce(
        (select at from kbfs.events
         where number > w.sent and kbfs.is_wanted(type, bases, w.base, w.types) order by number limit 1),
        (select at from kbfs.new_events
         where kbfs.is_wanted(type, bases, w.base, w.types) order by serial limit 1))), 0)::float
$$;

create or replace function kbfs.webhooks()
returns table (id text, url text, base text, types text[], created timestamptz, delivered timestamptz,
               seconds_behind float, failures integer, error text, next_attempt timestamptz)
language sql stable as $$
    select id, url, base, types, created_at, delivered_at, kbfs.seconds_behind(w), failures, error,
           case when failures > 0 and claim is null then due_at end
    from kbfs.webhooks w order by created_at, id
$$;

-- Claims each webhook that is due, and has events to look at. It numbers the new events even if there
-- is no webhook, so that no reader finds many waiting.
create or replace function kbfs.claim_webhooks(p_claim text, p_seconds float)
returns table (id text, url text, secret text, base text, types text[], sent bigint, failures integer)
language sql as $$
    select kbfs.number_events();
    update kbfs.webhooks set claim = p_claim, due_at = now() + make_interval(secs => p_seconds)
    where id = any(array(
        select id from kbfs.webhooks
        where claim = p_claim or due_at <= now() and sent < (select last from kbfs.numbering)
        for update skip locked))
    returning id, url, secret, base, types, sent, failures
$$;

-- Records how far a sender has come (Progress in store/messages.py), and says whether it still had
-- the claim.
create or replace function kbfs.record_progress(p_id text, p_claim text, p_progress jsonb)
returns boolean language plpgsql as $$
begin
    update kbfs.webhooks w
    set sent = p.sent, claim = case when p.goes_on then p_claim end,
        due_at = now() + make_interval(secs => p.seconds),
        failures = case when p.error is not null then w.failures + 1
                        when p.delivered then 0 else w.failures end,
        error = case when not p.delivered then coalesce(p.error, w.error) end,
        delivered_at = case when p.delivered then now() else w.delivered_at end
    from jsonb_to_record(p_progress)
         as p(sent bigint, delivered boolean, error text, goes_on boolean, seconds float)
    where w.id = p_id and w.claim = p_claim;
    return found;
end $$;
