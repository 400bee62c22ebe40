-- Indexes for the order of a folder, and for links to documents that have been renamed.

-- Sorts names as people do: case and accents do not count, 2 comes before 10, and `plan.md` before
-- `plan-b.md`. It asks no locale, so every server gives the same order. It is cut to fit into an
-- index. An index is built on this, so it must never change.
create function kbfs.sort_key(p_name text) returns text language sql immutable parallel safe as $$
    select left(regexp_replace(regexp_replace(
        translate(lower(case when octet_length(p_name) = length(p_name) then p_name else translate(
            regexp_replace(normalize(replace(p_name, 'ß', 'ss'), nfkd), '[\u0300-\u036f]', '', 'g'),
            'ÆæØøŒœĐđÐðŁłıÞςΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩАБВГДЕЖЗИКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯЄІЂЈЉЊЋЏ',
            'aaooooddddlliþσαβγδεζηθικλμνξοπρστυφχψωабвгдежзиклмнопрстуфхцчшщъыьэюяєіђјљњћџ')
        end collate "C"), '._-', E'\x01  '),
        '[0-9]+', '000000000\&', 'g'), '0*([0-9]{10,})', '\1', 'g'), 200)
$$;

-- Only a listing says `name <> ''`. So the planner cannot take this index for the lookup of one name,
-- which would then read the whole folder.
create index on kbfs.nodes (base_id, parent, (kind = 'folder'), kbfs.sort_key(name), name)
    where live and name <> '';

create index on kbfs.history (base_id, lower(old_name), revision)
    where action = 'change' and old_name <> name;
