-- The text of documents that are not plain text. functions/15_texts.sql explains it. No commit
-- touches these tables.

-- What came of reading one content: a text, which is a blob of the base, or else a cause.
create table kbfs.texts (
    base_id bigint not null references kbfs.bases on delete cascade,
    revision bigint not null,  -- of the base, when this was stored
    size bigint,
    is_markup boolean not null,  -- it is HTML, and the text has the same lines
    content bytea not null,
    text bytea,
    parts jsonb not null,  -- the first line and the name of each page, sheet, slide or section
    cause text,
    primary key (base_id, content),
    check ((text is null) <> (cause is null) and (text is null) = (size is null))
);

-- The documents that lacked their text at that base's revision in kbfs.text_cursors.
create table kbfs.textless (
    base_id bigint not null references kbfs.bases on delete cascade,
    node uuid not null,
    primary key (base_id, node)
);

create table kbfs.text_cursors (
    base_id bigint primary key references kbfs.bases on delete cascade,
    revision bigint not null default 0
);
insert into kbfs.text_cursors (base_id) select base_id from kbfs.indexes;

-- An entry's content is now the document's text, if it has one. grep also matches HTML's source,
-- whose words the index then lacks.
alter table kbfs.index_entries add is_markup boolean not null default false;
create index on kbfs.index_entries (base_id) where is_markup;
