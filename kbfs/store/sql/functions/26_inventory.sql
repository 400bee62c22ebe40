-- The inventory: every table and column in which the store could keep something of a user's.
--
-- `base scan` and `redact` go by these two lists, and `base split` answers to the first.
-- tests/store/test_inventory.py fails for a table or a column that they lack.

-- Each table. `of_base` picks the rows of the base $1, and is null for a table that is about no base.
-- `subject` is what a finding names. `in_split` is one of:
--   carried    kbfs.split moves the rows that are about the folder to the new base
--   inherited  kbfs.split gives the new base a copy
--   dropped    kbfs.split deletes or rebuilds what is about the folder
--   stays: …   the rows stay as they are, and this says why they tell nothing of the folder
create or replace function kbfs.inventory_tables()
returns table (tab text, of_base text, subject text, in_split text) language sql immutable as $$
    values
    ('agents', 'id in (select agent_id from kbfs.links where base_id = $1 '
               'union select agent_id from kbfs.past_links where base_id = $1)', 'name',
     'stays: a new base has no links'),
    ('answers', null, null, 'dropped'),
    ('bases', 'id = $1', 'name', 'inherited'),
    ('blobs', 'base_id = $1', null, 'carried'),
    ('conflicts', 'base_id = $1 and kbfs.may_see_conflict(withheld, base_id, run_id)', 'id', 'carried'),
    ('conversations', null, null, 'dropped'),
    ('events', '$1 = any(base_ids)', null, 'stays: an event has no path and no text'),
    ('functions', null, null, 'stays: it is about the store'),
    ('history', 'base_id = $1', 'node', 'carried'),
    ('holds', 'base_id = $1', 'id', 'carried'),
    ('index_choices', 'base_id = $1', null, 'inherited'),
    ('index_entries', 'base_id = $1', null, 'dropped'),
    ('index_postings', 'base_id = $1', null, 'dropped'),
    ('index_queue', 'base_id = $1', null, 'dropped'),
    ('index_segments', 'base_id = $1', null, 'dropped'),
    ('index_words', 'base_id = $1', null, 'dropped'),
    ('indexes', 'base_id = $1', null, 'dropped'),
    ('journal', 'base_id = $1', 'run_id', 'carried'),
    ('links', 'base_id = $1', null, 'stays: a scope is an id, which then names nothing'),
    ('members', 'base_id = $1', 'person', 'stays: a new base has no members'),
    ('past_links', 'base_id = $1', null, 'stays: as with links'),
    ('memories', 'run_id in (select run_id from kbfs.run_bases where base_id = $1)', 'run_id', 'dropped'),
    ('migrations', null, null, 'stays: it is about the store'),
    ('new_events', '$1 = any(base_ids)', null, 'stays: an event has no path and no text'),
    ('nodes', 'base_id = $1', 'id', 'carried'),
    ('numbering', null, null, 'stays: it is about the store'),
    ('parts', null, null, 'dropped'),
    ('proposals', 'base_id = $1', 'id', 'carried'),
    ('proposed', 'base_id = $1', 'nullif(proposal, 0)', 'carried'),
    ('run_bases', 'base_id = $1', 'run_id', 'carried'),
    ('runs', 'id in (select run_id from kbfs.run_bases where base_id = $1)', 'id',
     'stays: both bases share a run'),
    ('snapshots', 'base_id = $1', 'name', 'stays: a snapshot is a revision of the old base'),
    ('staged', 'base_id = $1', 'run_id', 'dropped'),
    ('text_cursors', 'base_id = $1', null, 'stays: it is a revision'),
    ('textless', 'base_id = $1', null, 'dropped'),
    ('texts', 'base_id = $1', null, 'carried'),
    ('tokens', null, null, 'stays: a token that is narrowed to the old base lacks the new one'),
    ('tracked', 'base_id = $1', null, 'carried'),
    ('undos', 'base_id = $1', 'run_id', 'inherited'),
    ('upkeep', 'base_id = $1', null, 'stays: it is about jobs'),
    ('usage', 'base_id = $1', null, 'stays: it is a count, which triggers keep'),
    ('webhooks', null, null, 'stays: a webhook of the old base is not told of the new one')
$$;

-- Each column of text, bytes, JSON or an array. `column.key` stands for the strings under that key at
-- any depth of some JSON, and `column.*` for all the strings of some JSON or an array.
--
-- A scan reads these kinds, and `note` is the `where` of its finding:
--   content   the hash of a blob, for which a redaction puts that of the redacted bytes
--   name      of a node; a redaction gives it the same new name everywhere
--   path      names with slashes between them
--   text      any other text, which a redaction rewrites
--   identity  what others know something by, so a redaction leaves it and tells of it
--   staged, memory, word   a redaction deletes what has the term
-- It does not read these, and `note` says why:
--   derived   it goes or changes with something else
--   exempt    it has nothing of a user's, or must stay
create or replace function kbfs.inventory_columns()
returns table (tab text, col text, field text, kind text, note text) language sql immutable as $$
    select tab, split_part(col, '.', 1), nullif(split_part(col, '.', 2), ''), kind, note from (values
    ('agents', 'name', 'identity', 'agent'),
    ('agents', 'role password', 'exempt', 'kbfs makes a credential'),
    ('answers', 'answer', 'derived', 'kbfs.forget_requests_about empties it'),
    ('answers', 'token request', 'exempt', 'ids'),
    ('bases', 'name', 'identity', 'base'),
    ('bases', 'deny', 'exempt', 'it keeps the term from coming back, and a redaction tells of it'),
    ('blobs', 'hash parts data', 'derived', 'a blob goes when nothing refers to it'),
    ('conflicts', 'content', 'content', 'conflict'),
    ('conflicts', 'path target', 'path', 'conflict'),
    ('conflicts', 'run_id kind state kept withheld winner_run resolved_by', 'exempt', 'ids and fixed words'),
    ('conversations', 'run_id turn saved_by promise', 'exempt', 'ids, and the digest of a call'),
    ('events', 'author details.agent details.user', 'text', 'event'),
    ('events', 'type base_ids bases', 'exempt', 'fixed words, and bases'),
    ('functions', 'release digest', 'exempt', 'it is about the store'),
    ('history', 'content', 'content', 'history'),
    ('history', 'name old_name', 'name', 'history'),
    ('history', 'action run_id kind', 'exempt', 'ids and fixed words'),
    ('holds', 'run_id reason state decided_by', 'exempt', 'ids and fixed words'),
    ('index_entries', 'content name', 'derived', 'the index is built anew'),
    ('index_postings', 'term hits spellings', 'derived', 'the index is built anew'),
    ('index_words', 'word', 'word', 'index'),
    ('index_words', 'terms', 'derived', 'the index is built anew'),
    ('journal', 'entry.content', 'content', 'journal'),
    ('journal', 'entry.origin entry.target', 'name', 'journal'),
    ('journal', 'entry.path entry.target_path', 'path', 'journal'),
    ('journal', 'run_id', 'exempt', 'an id'),
    ('links', 'alias', 'identity', 'link'),
    ('links', 'scopes', 'exempt', 'ids'),
    ('members', 'person', 'identity', 'member'),
    ('past_links', 'terms.alias', 'identity', 'link'),
    ('memories', 'value', 'memory', 'conversation'),
    ('memories', 'run_id key part', 'derived', 'they go with the value'),
    ('new_events', 'author details.agent details.user', 'text', 'event'),
    ('new_events', 'type base_ids bases', 'exempt', 'fixed words, and bases'),
    ('nodes', 'content', 'content', 'history'),
    ('nodes', 'name', 'name', 'history'),
    ('nodes', 'kind written_by placed_by maker', 'exempt', 'ids and fixed words'),
    ('numbering', 'server', 'exempt', 'it is about the store'),
    ('parts', 'data', 'derived', 'kbfs.forget_requests_about deletes it'),
    ('parts', 'token upload', 'exempt', 'ids'),
    ('proposals', 'reason', 'text', 'reason'),
    ('proposals', 'decider', 'text', 'author'),
    ('proposals', 'run_id earlier_runs state decided_by', 'exempt', 'ids and fixed words'),
    ('proposed', 'content was', 'content', 'proposal'),
    ('proposed', 'origin_name name', 'name', 'proposal'),
    ('proposed', 'path target_path', 'path', 'proposal'),
    ('proposed', 'run_id kind', 'exempt', 'ids and fixed words'),
    ('run_bases', 'outcome.hash', 'content', 'run'),
    ('run_bases', 'outcome.name', 'name', 'run'),
    ('run_bases', 'run_id', 'exempt', 'an id'),
    ('runs', 'label', 'text', 'label'),
    ('runs', 'author', 'text', 'author'),
    ('runs', 'id mode state token process', 'exempt', 'ids and fixed words'),
    ('runs', 'person', 'text', 'member'),
    ('snapshots', 'name', 'text', 'snapshot'),
    ('snapshots', 'author', 'text', 'author'),
    ('staged', 'hash', 'staged', 'run'),
    ('staged', 'run_id', 'exempt', 'an id'),
    ('texts', 'content text parts cause', 'derived', 'a text is judged with its content'),
    ('tokens', 'id digest person maker bases', 'exempt', 'a token is about no one base'),
    ('tracked', 'content', 'content', 'sync'),
    ('tracked', 'path', 'path', 'sync'),
    ('tracked', 'kind', 'exempt', 'a fixed word'),
    ('undos', 'run_id undone tried left_nodes reasons', 'exempt', 'ids and fixed words'),
    ('upkeep', 'job claim error', 'exempt', 'ids, and what kbfs says of a job'),
    ('webhooks', 'id url secret base types claim error', 'exempt', 'a webhook is about the store')
    ) as listed(tab, cols, kind, note), string_to_table(cols, ' ') as col
$$;
