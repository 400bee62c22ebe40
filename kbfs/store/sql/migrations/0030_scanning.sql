-- This has more columns: the bytes of a document, and where a scan has stopped.
drop function if exists kbfs_api.sifted;
