-- The tokenizer, which turns bytes into words, and words into the terms that are searched for.
--
-- Content is decoded in blocks (kbfs.blocks) and split into words (kbfs.counted). Each word is split
-- into parts without case or accents (kbfs.parts), and each part is stemmed (kbfs.terms). The index
-- and the scan both use these functions, so they give the same answers. A change to them needs a
-- migration that queues every document again.
--
-- Nothing here depends on the database's locale. Each string with a backslash is an E'' string, since
-- a caller's standard_conforming_strings would change the meaning of any other.

-- A pattern for the scripts that put no space between words: Thai, Lao, Chinese, Japanese and Korean.
create or replace function kbfs.unspaced() returns text language sql immutable as $$
    select E'[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f'
           '\U00020000-\U000323af]'
$$;

-- Turns punctuation and symbols into spaces. An unspaced script becomes overlapping pairs: ABC gives
-- "A AB BC C". Apart from repeated spaces, a substring stays one, so the index can serve grep.
create or replace function kbfs.spaced(p_text text) returns text language plpgsql immutable as $$
declare
    v_text text collate "C" := p_text;
    v_common text;
begin
    -- The pattern below would find these too, but takes far longer over each.
    foreach v_common in array array[chr(10), chr(9), '.', ',', '_', '-', ':', '(', ')', '/', '*', '`'] loop
        v_text := replace(v_text, v_common, ' ');
    end loop;
    if octet_length(v_text) > length(v_text) then
        v_text := regexp_replace(v_text, kbfs.unspaced(), E'\\& \\&', 'g');
    end if;
    return regexp_replace(v_text,
        E'[\\x01-\\x1f!-/:-@[-`{-\u00bf\u00d7\u00f7\u2000-\u20ff\u2190-\u2bff\u3000-\u303f'
        '\ufe00-\ufe6f\ufeff-\uff0f\uff1a-\uff20\uff3b-\uff40\uff5b-\uff65\ufffd'
        '\U0001f000-\U0001faff]+', ' ', 'g');
end $$;

-- 'le' or 'be' if a byte order mark says that the bytes are UTF-16, 'le32' or 'be32' if it says
-- UTF-32, or else null.
create or replace function kbfs.byte_order(p_head bytea) returns text language sql immutable as $$
    select case substring(p_head for 4)
        when decode('fffe0000', 'hex') then 'le32' when decode('0000feff', 'hex') then 'be32'
        else case substring(p_head for 2) when decode('fffe', 'hex') then 'le'
                                          when decode('feff', 'hex') then 'be' end end
$$;

-- Decodes UTF-8, and reads each invalid byte as Windows-1252, as text/encoding.py does. It goes through
-- Latin-1, which has a character for each byte, so that a pattern can find the valid sequences.
create or replace function kbfs.western(p_data bytea) returns text language sql stable as $$
    select string_agg(case
        when length(m[1]) > 1 then convert_from(convert_to(m[1], 'LATIN1'), 'UTF8')
        when ascii(m[1]) in (129, 141, 143, 144, 157) then chr(65533)
        else convert_from(convert_to(m[1], 'LATIN1'), 'WIN1252') end, '' order by n)
    from regexp_matches(convert_from(p_data, 'LATIN1') collate "C",
        E'[\\x01-\\x7f]+|[\u00c2-\u00df][\u0080-\u00bf]'
        '|(?:\u00e0[\u00a0-\u00bf]|\u00ed[\u0080-\u009f]|[\u00e1-\u00ec\u00ee\u00ef][\u0080-\u00bf])'
        '[\u0080-\u00bf]'
        '|(?:\u00f0[\u0090-\u00bf]|\u00f4[\u0080-\u008f]|[\u00f1-\u00f3][\u0080-\u00bf])'
        '[\u0080-\u00bf]{2}|.', 'g') with ordinality as found(m, n)
$$;

-- Decodes bytes in any encoding that kbfs reads. The text is null if they are binary.
create or replace function kbfs.decoded(
    p_data bytea, p_byte_order text, out text text, out is_utf8 boolean)
language plpgsql stable as $$
begin
    is_utf8 := false;
    if p_byte_order is null then
        text := convert_from(p_data, 'UTF8');
        is_utf8 := true;
    elsif p_byte_order in ('le32', 'be32') then
        text := unistr(regexp_replace(
            encode(p_data, 'hex'), '(..)(..)(..)(..)',
            case p_byte_order when 'le32' then E'\\\\U\\4\\3\\2\\1' else E'\\\\U\\&' end, 'g'));
    else
        text := unistr(regexp_replace(
            encode(p_data, 'hex'), '(..)(..)',
            case p_byte_order when 'le' then E'\\\\\\2\\1' else E'\\\\\\1\\2' end, 'g'));
    end if;
exception when data_exception or syntax_error then
    if p_byte_order is null and position(decode('00', 'hex') in p_data) = 0 then
        text := kbfs.western(p_data);
    end if;
end $$;

-- Whether a text is in NFC. grep normalizes before it matches, so the bytes of any other text do not
-- tell what it will find.
create or replace function kbfs.is_composed(p_text text) returns boolean language sql immutable as $$
    select octet_length(p_text) = length(p_text) or p_text is nfc normalized
$$;

-- The length of p_data up to its last space or line feed, or null if its last 4,096 bytes have none.
create or replace function kbfs.last_break(p_data bytea, p_byte_order text) returns integer
language sql stable as $$
    select at + width
    from (select case p_byte_order when 'le' then '%s00' when 'be' then '00%s'
                     when 'le32' then '%s000000' when 'be32' then '000000%s' else '%s' end) u(unit),
        length(decode(format(unit, '20'), 'hex')) as width,
        generate_series(length(p_data) / width * width - width,
                        greatest(length(p_data) - 4096, 0), -width) as at
    where encode(substring(p_data from at + 1 for width), 'hex')
          in (format(unit, '20'), format(unit, '0a'))
    limit 1
$$;

-- The text of some content, or else of p_data, in blocks of bounded size. There is always a first
-- block. If a block is not exact, grep may find a match in it that its words do not show.
create or replace function kbfs.blocks(p_base bigint, p_content bytea, p_data bytea)
returns table (is_first boolean, text text, is_exact boolean) language plpgsql stable rows 1 as $$
declare
    v_size constant integer := 262144;
    v_data bytea := case when length(p_data) <= v_size then p_data else (
        select data from kbfs.blobs where base_id = p_base and hash = p_content) end;
    v_byte_order text := kbfs.byte_order(v_data);
    v_chunk bytea;
    v_cut integer;
begin
    is_first := true;
    if v_data is null then
        v_data := '';
        for v_chunk in
            select (select data from kbfs.blobs b where b.base_id = p_base and b.hash = p.hash)
            from (select * from kbfs.pieces(p_base, p_content) order by n) p where p_data is null
            union all
            select substring(p_data from at for v_size)
            from generate_series(1, length(p_data), v_size) as at
        loop
            v_data := v_data || v_chunk;
            if is_first then
                v_byte_order := kbfs.byte_order(v_data);
            end if;
            continue when length(v_data) < v_size;
            v_cut := kbfs.last_break(v_data, v_byte_order);
            is_exact := v_cut is not null;
            if v_cut is null then
                -- A word is cut in two, but no character is.
                v_cut := length(v_data) / 4 * 4 - 4;
                while v_cut > length(v_data) - 8 and case v_byte_order
                    when 'le' then get_byte(v_data, v_cut + 1) >> 2 = 55
                    when 'be' then get_byte(v_data, v_cut) >> 2 = 55
                    else v_byte_order is null and get_byte(v_data, v_cut) >> 6 = 2 end
                loop
                    v_cut := v_cut - case when v_byte_order is null then 1 else 2 end;
                end loop;
            end if;
            select d.text, d.is_utf8 and is_exact and kbfs.is_composed(d.text) into text, is_exact
            from kbfs.decoded(substring(v_data for v_cut), v_byte_order) d;
            return next;
            if text is null then
                return;
            end if;
            v_data := substring(v_data from v_cut + 1);
            is_first := false;
        end loop;
    end if;
    select d.text, d.is_utf8 and kbfs.is_composed(d.text) into text, is_exact
    from kbfs.decoded(v_data, v_byte_order) d;
    return next;
end $$;

-- How often a document has each word. A word in a heading counts three times, and so does one in the
-- document's name. The special word "*" marks a document that every grep must read.
create or replace function kbfs.counted(p_base bigint, p_name text, p_content bytea, p_data bytea)
returns table (word text, count bigint) language sql stable as $$
    select case when octet_length(word) > 80 then '*' else word end, count(*) from (
        select unnest(string_to_array(
            kbfs.spaced(concat_ws(' ', b.text, repeat(array_to_string(array(
                select concat(m[1], m[2], ' ') from regexp_matches(
                    b.text collate "C", E'^#{1,6} (.*)$|^(.+)\n(?:===|---)', 'gn') as m), ''), 2),
                case when b.is_first then
                    repeat(regexp_replace(normalize(p_name), '(.)[.][^.]*$', E'\\1') || ' ', 3) end))
            || case when b.is_exact then '' else ' *' end, ' ', '')) collate "C" as word
        from kbfs.blocks(p_base, p_content, p_data) b) w
    where word is not null group by 1
$$;

-- Guesses a document's language from its start: what is not Portuguese is taken for English. Its
-- length for ranking is its size, or 0 if it is binary.
create or replace function kbfs.profile(
    p_base bigint, p_content bytea, p_data bytea, p_size bigint,
    out is_portuguese boolean, out length bigint)
language plpgsql stable as $$
declare
    v_head bytea := substring(coalesce(p_data, (
        select data from kbfs.blobs where base_id = p_base and hash = case
            when octet_length(p_content) = 32 then p_content
            else (select hash from kbfs.pieces(p_base, p_content) where n = 1) end)) for 2048);
    v_text text;
begin
    v_text := (kbfs.decoded(v_head, kbfs.byte_order(v_head))).text;
    length := case when v_text is null then 0 else p_size end;
    select count(*) filter (where n > 8) > count(*) filter (where n <= 8) into is_portuguese
    from unnest(array[' the ', ' and ', ' of ', ' to ', ' is ', ' with ', ' for ', ' that ', ' de ',
                      ' que ', ' para ', ' com ', ' uma ', ' um ', ' em ', ' da ', 'ão', 'ões'])
         with ordinality as common(text, n)
    where strpos(v_text collate "C", common.text) > 0;
end $$;

create or replace function kbfs.unaccented(p_text text) returns text language sql immutable as $$
    select case when octet_length(p_text) = length(p_text) then p_text else normalize(
        regexp_replace(normalize(p_text, nfkd) collate "C", E'[\u0300-\u036f]', '', 'g')) end
$$;

-- The parts by which a word can be found. The first is the word itself, without case or accents. The
-- others are the parts of camelCase and of sha256sum, or the first character of an unspaced pair.
create or replace function kbfs.parts(p_word text) returns text[] language plpgsql immutable as $$
declare
    v_word text collate "C" := kbfs.unaccented(p_word);
    v_others text[] := '{}';
begin
    if octet_length(v_word) > length(v_word) and v_word ~ kbfs.unspaced() then
        v_others := array_remove(array[substring(v_word from '^' || kbfs.unspaced())], null);
        v_word := coalesce(nullif(regexp_replace(v_word, kbfs.unspaced(), '', 'g'), ''), v_word);
    end if;
    if substring(v_word from 2) <> lower(substring(v_word from 2)) then
        v_others := v_others || array(
            select kbfs.lowered(part) from regexp_split_to_table(
                v_word, '(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z][a-z])') as part
            where length(part) > 1);
    end if;
    -- A hash has letters between its digits too, and they mean nothing.
    if v_word ~ '[0-9]' and length(v_word) <= 32 and v_word ~ '[g-zG-Z]' then
        v_others := v_others || array(
            select kbfs.lowered(letters[1]) from regexp_matches(
                v_word, '([A-Z]{3,}|[A-Z]?[a-z]{3,})(?=[0-9])|(?<=[0-9])([a-z]{3,})', 'g') as groups,
                array_remove(groups, null) as letters);
    end if;
    v_word := kbfs.lowered(v_word);
    return v_word || array_remove(v_others, v_word);
end $$;

-- Restores the accents of Portuguese endings, which the Snowball stemmer needs, and removes the
-- plurals that it misses.
create or replace function kbfs.as_portuguese(p_part text) returns text language sql immutable as $$
    select case
        when p_part collate "C" !~ '..(ao|oes|aes|ncias?|vel|[ae]is|ns)$' then p_part
        when p_part collate "C" ~ 'c(ao|oes)$' then regexp_replace(p_part, 'c(ao|oes)$', 'ção')
        when p_part collate "C" ~ '(ao|oes|aes)$' then regexp_replace(p_part, '(ao|oes|aes)$', 'ão')
        else regexp_replace(regexp_replace(regexp_replace(regexp_replace(regexp_replace(
            regexp_replace(p_part, 'ns$', 'm'), '([ae])is$', E'\\1l'), 'avel$', 'ável'),
            'ivel$', 'ível'), 'encias?$', 'ência'), 'ancias?$', 'ância') end
$$;

-- A stop word has no stem, and stands for itself.
create or replace function kbfs.stem(p_part text, p_is_portuguese boolean) returns text
language sql stable as $$
    select coalesce(case when p_is_portuguese
        then kbfs.unaccented((ts_lexize('portuguese_stem', kbfs.as_portuguese(p_part)))[1])
        else (ts_lexize('english_stem', p_part))[1] end, p_part)
$$;

-- A term is a stem with a prefix for its base and language, so that no base slows another.
create or replace function kbfs.term(p_base bigint, p_is_portuguese boolean, p_stem text) returns text
language sql stable as $$
    select p_base::text || case when p_is_portuguese then 'p' else 'e' end || p_stem
$$;

-- The terms of a word's parts, in their order, and each once.
create or replace function kbfs.terms(p_base bigint, p_is_portuguese boolean, p_word text)
returns text[] language plpgsql stable as $$
declare
    v_part text;
    v_term text;
    v_terms text[] := '{}';
begin
    foreach v_part in array kbfs.parts(p_word) loop
        v_term := kbfs.term(p_base, p_is_portuguese, kbfs.stem(v_part, p_is_portuguese));
        if v_term <> all(v_terms) then
            v_terms := v_terms || v_term;
        end if;
    end loop;
    return v_terms;
end $$;

-- Unicode 14's case folding for letters with no accent, as in text/folding.py. Postgres's own depends
-- on the database's locale, which may know only ASCII, and may change under an index. The commonest
-- letters come first, since translate() reads them in order.
create or replace function kbfs.capitals() returns text language sql immutable as $$
    select
        'ͰͲͶͿΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩςϏϘϚϜϞϠϢϤϦϨϪϬϮϷϺϽϾϿЂЄЅІЈЉЊЋЏАБВГДЕЖЗ'
        'ИКЛМНОПРСТУФХЦЧШЩЪЫЬЭЮЯÆÐØÞøĐđĦıŁłŊŒŦƁƂƄƆƇƉƊƋƎƏƐƑƓƔƖƗƘƜƝƟƢƤƦƧƩƬƮ'
        'ƱƲƳƵƷƸƼǤǶǷȜȠȢȤȺȻȽȾɁɃɄɅɆɈɊɌɎѠѢѤѦѨѪѬѮѰѲѴѸѺѼѾҀҊҌҎҐҒҔҖҘҚҜҞҠҢҤҦҨҪҬҮҰҲ'
        'ҴҶҸҺҼҾӀӃӅӇӉӋӍӔӘӠӨӶӺӼӾԀԂԄԆԈԊԌԎԐԒԔԖԘԚԜԞԠԢԤԦԨԪԬԮԱԲԳԴԵԶԷԸԹԺԻԼԽԾԿՀՁՂՃ'
        'ՄՅՆՇՈՉՊՋՌՍՎՏՐՑՒՓՔՕՖႠႡႢႣႤႥႦႧႨႩႪႫႬႭႮႯႰႱႲႳႴႵႶႷႸႹႺႻႼႽႾႿჀჁჂჃჄჅჇჍᎠᎡᎢᎣᎤ'
        'ᎥᎦᎧᎨᎩᎪᎫᎬᎭᎮᎯᎰᎱᎲᎳᎴᎵᎶᎷᎸᎹᎺᎻᎼᎽᎾᎿᏀᏁᏂᏃᏄᏅᏆᏇᏈᏉᏊᏋᏌᏍᏎᏏᏐᏑᏒᏓᏔᏕᏖᏗᏘᏙᏚᏛᏜᏝᏞᏟᏠᏡᏢᏣᏤ'
        'ᏥᏦᏧᏨᏩᏪᏫᏬᏭᏮᏯᏰᏱᏲᏳᏴᏵᲀᲁᲂᲃᲄᲅᲆᲇᲈᲐᲑᲒᲓᲔᲕᲖᲗᲘᲙᲚᲛᲜᲝᲞᲟᲠᲡᲢᲣᲤᲥᲦᲧᲨᲩᲪᲫᲬᲭᲮᲯᲰᲱᲲᲳᲴᲵ'
        'ᲶᲷᲸᲹᲺᲽᲾᲿẞỺỼỾℲↃⰀⰁⰂⰃⰄⰅⰆⰇⰈⰉⰊⰋⰌⰍⰎⰏⰐⰑⰒⰓⰔⰕⰖⰗⰘⰙⰚⰛⰜⰝⰞⰟⰠⰡⰢⰣⰤⰥⰦⰧⰨⰩⰪⰫⰬⰭⰮⰯⱠⱢ'
        'ⱣⱤⱧⱩⱫⱭⱮⱯⱰⱲⱵⱾⱿⲀⲂⲄⲆⲈⲊⲌⲎⲐⲒⲔⲖⲘⲚⲜⲞⲠⲢⲤⲦⲨⲪⲬⲮⲰⲲⲴⲶⲸⲺⲼⲾⳀⳂⳄⳆⳈⳊⳌⳎⳐⳒⳔⳖⳘⳚⳜⳞⳠⳢⳫ'
        'ⳭⳲꙀꙂꙄꙆꙈꙊꙌꙎꙐꙒꙔꙖꙘꙚꙜꙞꙠꙢꙤꙦꙨꙪꙬꚀꚂꚄꚆꚈꚊꚌꚎꚐꚒꚔꚖꚘꚚꜢꜤꜦꜨꜪꜬꜮꜲꜴꜶꜸꜺꜼꜾꝀꝂꝄꝆꝈꝊꝌꝎꝐꝒꝔ'
        'ꝖꝘꝚꝜꝞꝠꝢꝤꝦꝨꝪꝬꝮꝹꝻꝽꝾꞀꞂꞄꞆꞋꞍꞐꞒꞖꞘꞚꞜꞞꞠꞢꞤꞦꞨꞪꞫꞬꞭꞮꞰꞱꞲꞳꞴꞶꞸꞺꞼꞾꟀꟂꟄꟅꟆꟇꟉꟐꟖꟘꟵ𐐀𐐁𐐂'
        '𐐃𐐄𐐅𐐆𐐇𐐈𐐉𐐊𐐋𐐌𐐍𐐎𐐏𐐐𐐑𐐒𐐓𐐔𐐕𐐖𐐗𐐘𐐙𐐚𐐛𐐜𐐝𐐞𐐟𐐠𐐡𐐢𐐣𐐤𐐥𐐦𐐧𐒰𐒱𐒲𐒳𐒴𐒵𐒶𐒷𐒸𐒹𐒺𐒻𐒼𐒽𐒾𐒿𐓀𐓁𐓂𐓃𐓄𐓅𐓆𐓇𐓈𐓉𐓊'
        '𐓋𐓌𐓍𐓎𐓏𐓐𐓑𐓒𐓓𐕰𐕱𐕲𐕳𐕴𐕵𐕶𐕷𐕸𐕹𐕺𐕼𐕽𐕾𐕿𐖀𐖁𐖂𐖃𐖄𐖅𐖆𐖇𐖈𐖉𐖊𐖌𐖍𐖎𐖏𐖐𐖑𐖒𐖔𐖕𐲀𐲁𐲂𐲃𐲄𐲅𐲆𐲇𐲈𐲉𐲊𐲋𐲌𐲍𐲎𐲏𐲐𐲑𐲒𐲓'
        '𐲔𐲕𐲖𐲗𐲘𐲙𐲚𐲛𐲜𐲝𐲞𐲟𐲠𐲡𐲢𐲣𐲤𐲥𐲦𐲧𐲨𐲩𐲪𐲫𐲬𐲭𐲮𐲯𐲰𐲱𐲲𑢠𑢡𑢢𑢣𑢤𑢥𑢦𑢧𑢨𑢩𑢪𑢫𑢬𑢭𑢮𑢯𑢰𑢱𑢲𑢳𑢴𑢵𑢶𑢷𑢸𑢹𑢺𑢻𑢼𑢽𑢾𑢿𖹀'
        '𖹁𖹂𖹃𖹄𖹅𖹆𖹇𖹈𖹉𖹊𖹋𖹌𖹍𖹎𖹏𖹐𖹑𖹒𖹓𖹔𖹕𖹖𖹗𖹘𖹙𖹚𖹛𖹜𖹝𖹞𖹟𞤀𞤁𞤂𞤃𞤄𞤅𞤆𞤇𞤈𞤉𞤊𞤋𞤌𞤍𞤎𞤏𞤐𞤑𞤒𞤓𞤔𞤕𞤖𞤗𞤘𞤙𞤚𞤛𞤜𞤝𞤞𞤟𞤠'
        '𞤡'
$$;

-- The lower case of each of those letters.
create or replace function kbfs.small_letters() returns text language sql immutable as $$
    select
        'ͱͳͷϳαβγδεζηθικλμνξοπρστυφχψωσϗϙϛϝϟϡϣϥϧϩϫϭϯϸϻͻͼͽђєѕіјљњћџабвгдежз'
        'иклмнопрстуфхцчшщъыьэюяæðoþoddħillŋœŧɓƃƅɔƈɖɗƌǝəɛƒɠɣɩɨƙɯɲɵƣƥʀƨʃƭʈ'
        'ʊʋƴƶʒƹƽǥƕƿȝƞȣȥⱥȼƚⱦɂƀʉʌɇɉɋɍɏѡѣѥѧѩѫѭѯѱѳѵѹѻѽѿҁҋҍҏґғҕҗҙқҝҟҡңҥҧҩҫҭүұҳ'
        'ҵҷҹһҽҿӏӄӆӈӊӌӎӕәӡөӷӻӽӿԁԃԅԇԉԋԍԏԑԓԕԗԙԛԝԟԡԣԥԧԩԫԭԯաբգդեզէըթժիլխծկհձղճ'
        'մյնշոչպջռսվտրցւփքօֆⴀⴁⴂⴃⴄⴅⴆⴇⴈⴉⴊⴋⴌⴍⴎⴏⴐⴑⴒⴓⴔⴕⴖⴗⴘⴙⴚⴛⴜⴝⴞⴟⴠⴡⴢⴣⴤⴥⴧⴭꭰꭱꭲꭳꭴ'
        'ꭵꭶꭷꭸꭹꭺꭻꭼꭽꭾꭿꮀꮁꮂꮃꮄꮅꮆꮇꮈꮉꮊꮋꮌꮍꮎꮏꮐꮑꮒꮓꮔꮕꮖꮗꮘꮙꮚꮛꮜꮝꮞꮟꮠꮡꮢꮣꮤꮥꮦꮧꮨꮩꮪꮫꮬꮭꮮꮯꮰꮱꮲꮳꮴ'
        'ꮵꮶꮷꮸꮹꮺꮻꮼꮽꮾꮿᏸᏹᏺᏻᏼᏽвдосттъѣꙋაბგდევზთიკლმნოპჟრსტუფქღყშჩცძწჭხჯჰჱჲჳჴჵ'
        'ჶჷჸჹჺჽჾჿßỻỽỿⅎↄⰰⰱⰲⰳⰴⰵⰶⰷⰸⰹⰺⰻⰼⰽⰾⰿⱀⱁⱂⱃⱄⱅⱆⱇⱈⱉⱊⱋⱌⱍⱎⱏⱐⱑⱒⱓⱔⱕⱖⱗⱘⱙⱚⱛⱜⱝⱞⱟⱡɫ'
        'ᵽɽⱨⱪⱬɑɱɐɒⱳⱶȿɀⲁⲃⲅⲇⲉⲋⲍⲏⲑⲓⲕⲗⲙⲛⲝⲟⲡⲣⲥⲧⲩⲫⲭⲯⲱⲳⲵⲷⲹⲻⲽⲿⳁⳃⳅⳇⳉⳋⳍⳏⳑⳓⳕⳗⳙⳛⳝⳟⳡⳣⳬ'
        'ⳮⳳꙁꙃꙅꙇꙉꙋꙍꙏꙑꙓꙕꙗꙙꙛꙝꙟꙡꙣꙥꙧꙩꙫꙭꚁꚃꚅꚇꚉꚋꚍꚏꚑꚓꚕꚗꚙꚛꜣꜥꜧꜩꜫꜭꜯꜳꜵꜷꜹꜻꜽꜿꝁꝃꝅꝇꝉꝋꝍꝏꝑꝓꝕ'
        'ꝗꝙꝛꝝꝟꝡꝣꝥꝧꝩꝫꝭꝯꝺꝼᵹꝿꞁꞃꞅꞇꞌɥꞑꞓꞗꞙꞛꞝꞟꞡꞣꞥꞧꞩɦɜɡɬɪʞʇʝꭓꞵꞷꞹꞻꞽꞿꟁꟃꞔʂᶎꟈꟊꟑꟗꟙꟶ𐐨𐐩𐐪'
        '𐐫𐐬𐐭𐐮𐐯𐐰𐐱𐐲𐐳𐐴𐐵𐐶𐐷𐐸𐐹𐐺𐐻𐐼𐐽𐐾𐐿𐑀𐑁𐑂𐑃𐑄𐑅𐑆𐑇𐑈𐑉𐑊𐑋𐑌𐑍𐑎𐑏𐓘𐓙𐓚𐓛𐓜𐓝𐓞𐓟𐓠𐓡𐓢𐓣𐓤𐓥𐓦𐓧𐓨𐓩𐓪𐓫𐓬𐓭𐓮𐓯𐓰𐓱𐓲'
        '𐓳𐓴𐓵𐓶𐓷𐓸𐓹𐓺𐓻𐖗𐖘𐖙𐖚𐖛𐖜𐖝𐖞𐖟𐖠𐖡𐖣𐖤𐖥𐖦𐖧𐖨𐖩𐖪𐖫𐖬𐖭𐖮𐖯𐖰𐖱𐖳𐖴𐖵𐖶𐖷𐖸𐖹𐖻𐖼𐳀𐳁𐳂𐳃𐳄𐳅𐳆𐳇𐳈𐳉𐳊𐳋𐳌𐳍𐳎𐳏𐳐𐳑𐳒𐳓'
        '𐳔𐳕𐳖𐳗𐳘𐳙𐳚𐳛𐳜𐳝𐳞𐳟𐳠𐳡𐳢𐳣𐳤𐳥𐳦𐳧𐳨𐳩𐳪𐳫𐳬𐳭𐳮𐳯𐳰𐳱𐳲𑣀𑣁𑣂𑣃𑣄𑣅𑣆𑣇𑣈𑣉𑣊𑣋𑣌𑣍𑣎𑣏𑣐𑣑𑣒𑣓𑣔𑣕𑣖𑣗𑣘𑣙𑣚𑣛𑣜𑣝𑣞𑣟𖹠'
        '𖹡𖹢𖹣𖹤𖹥𖹦𖹧𖹨𖹩𖹪𖹫𖹬𖹭𖹮𖹯𖹰𖹱𖹲𖹳𖹴𖹵𖹶𖹷𖹸𖹹𖹺𖹻𖹼𖹽𖹾𖹿𞤢𞤣𞤤𞤥𞤦𞤧𞤨𞤩𞤪𞤫𞤬𞤭𞤮𞤯𞤰𞤱𞤲𞤳𞤴𞤵𞤶𞤷𞤸𞤹𞤺𞤻𞤼𞤽𞤾𞤿𞥀𞥁𞥂'
        '𞥃'
$$;

-- Folds the case of a text that has no accents, and spells out ß, æ and œ.
create or replace function kbfs.lowered(p_text text) returns text language sql immutable as $$
    select lower(case
        when octet_length(p_text) = length(p_text) then p_text
        else replace(replace(replace(case
            when p_text collate "C" ~ ('[' || kbfs.capitals() || ']')
            then translate(p_text, kbfs.capitals(), kbfs.small_letters()) else p_text end,
            'ß', 'ss'), 'æ', 'ae'), 'œ', 'oe') end collate "C")
$$;
