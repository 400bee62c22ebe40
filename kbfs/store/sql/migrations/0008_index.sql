-- The text index. functions/16_index.sql explains it. No commit touches these tables.

-- A base has an index if it has a row here. Whoever changes the index updates this row first.
create table kbfs.indexes (
    base_id bigint primary key references kbfs.bases on delete cascade,
    revision bigint not null,  -- the index has taken in the history up to here
    last_segment integer not null default 0
);

-- The documents that the index has heard of, and not read yet.
create table kbfs.index_queue (
    base_id bigint not null,
    node uuid not null,
    size bigint not null,
    primary key (base_id, node)
);

-- Up to 4,096 documents that were read together. The sums include those retired since.
create table kbfs.index_segments (
    base_id bigint not null,
    length bigint not null,
    id integer not null,
    documents integer not null,
    primary key (base_id, id)
);

-- A document as it was read.
create table kbfs.index_entries (
    base_id bigint not null,
    number bigint not null,  -- 4,096 times its segment, plus its slot there
    length bigint not null,  -- its size if it is text, or else 0
    retired bigint,  -- the revision by which the document had changed or gone
    node uuid not null,
    is_portuguese boolean not null,
    content bytea not null,
    name text collate "C" not null,
    primary key (base_id, number)
);
-- The node comes first, so that no plan takes this for a way to a base's entries.
create index on kbfs.index_entries (node, base_id);
create index on kbfs.index_entries (base_id, retired) where retired is not null;

-- The documents of one segment that have a term. Each hit is made by kbfs.hit.
create table kbfs.index_postings (
    base_id bigint not null,
    segment integer not null,
    documents smallint not null,
    term text collate "C" not null,
    hits integer[] not null
);
-- Eight segments share a shelf. Without shelves, a new segment would rewrite every page of this
-- index; with one for each segment, a search would look each word up too many times.
create index on kbfs.index_postings (base_id, (segment >> 3), term);
create index on kbfs.index_postings (segment, base_id);
alter table kbfs.index_postings replica identity full;
alter table kbfs.index_postings alter hits set storage external;

-- Numbers for the parts of a text: each three characters in a row, and each one beyond ASCII. A
-- text has all those of any text inside it. An index is built on this, so it must never change.
create function kbfs.grams(p_base bigint, p_text text) returns integer[]
language plpgsql immutable parallel safe as $$
declare
    v_grams integer[] := '{}';
    v_last bigint;
    v_before bigint;
    v_this bigint;
    v_character text;
begin
    foreach v_character in array string_to_array(p_text, null) loop
        v_this := ascii(v_character);
        if v_this > 127 then
            v_grams := v_grams || ((p_base * 40000003 - v_this) % 2147483647)::integer;
        end if;
        if v_before is not null then
            v_grams := v_grams || (
                (p_base * 40000003 + (v_before * 331 + v_last) * 331 + v_this) % 2147483647)::integer;
        end if;
        v_before := v_last;
        v_last := v_this;
    end loop;
    return v_grams;
end $$;

-- The words of a base as they are spelt, with the terms that each stands for in a language.
create table kbfs.index_words (
    base_id bigint not null,
    is_portuguese boolean not null,
    word text collate "C" not null,
    terms text[] collate "C" not null,
    primary key (word, base_id, is_portuguese)
);
-- Every search reads the whole of each pending list, so these are kept short.
create index on kbfs.index_words using gin (terms) with (gin_pending_list_limit = 256);
create index on kbfs.index_words using gin (kbfs.grams(base_id, ' ' || lower(word) || ' '))
    with (gin_pending_list_limit = 256);

update kbfs.migrations set oldest_client = 1 where version = 8;
