"""The next steps that an error may advise, where they differ from one front end to another."""

from enum import Enum


class Remedy(Enum):
    """A next step, in the words of the command line and of the Python API. The page has buttons
    for these, and shows only an error's cause."""

    def __init__(self, in_shell: str, in_python: str) -> None:
        self.in_shell = in_shell
        self.in_python = in_python

    LIST_BASES = "`kbfs base list` shows those that exist", "bases() lists them"
    LIST_LINKS = "`kbfs agent list` shows links", "links() lists the links"
    LIST_DOCUMENTS = "`kbfs ls {base}` shows what there is", "documents() lists what there is"
    LIST_TRASH = "`kbfs trash {base}` lists it", "trash() lists it"
    LIST_RUNS = "`kbfs runs` lists them", "runs() lists them"
    LIST_CONFLICTS = "`kbfs conflicts --all` lists them", "conflicts() lists them"
    LIST_HOLDS = "`kbfs holds` lists the open ones", "holds() lists the open ones"
    LIST_PROPOSALS = "`kbfs proposals --all` lists them", "proposals() lists them"
    SHOW_PROPOSAL = "look at `kbfs proposals show {id}`", "look at proposal_details({id})"
    FORCE_APPROVAL = "add --force if that is meant", "pass force=True if that is meant"
    SHOW_RUN = "`kbfs runs show` names its bases", "run_info() names its bases"
    SHOW_CONFLICT = "`kbfs conflicts show {id}` has both sides", "conflict_diffs() has both sides"
    CREATE_AGENT = "create it with `kbfs link {agent} BASE`", "create it with link()"
    LINK = "give it one with `kbfs link {agent} BASE`", "give it one with link()"
    ALIAS = "link one of them with `--as NAME`", "link one of them with another folder="
    CHECK = "run `kbfs check`", "call check()"
    RECOVER = "unmount it, or run `kbfs recover` if it died", "end it, or recover() it if it died"
    RAISE_MAX_SIZE = "raise that with `kbfs base set --max-size`", "raise the base's max_size"
    RAISE_TIMEOUT = "simplify the pattern, or raise --timeout", "simplify it, or raise timeout"
    FIXED = "mend it, or add -F", "mend it, or pass fixed=True"
    PERL = "add -P for Perl's syntax, or -F", "pass perl=True for Perl's syntax, or fixed=True"
    EMPTY = "ask the base's owner, or use `kbfs empty`", "ask the base's owner, or use empty()"
    CHECK_FOLDER = "check the folder, or use `kbfs empty`", "check the folder, or use empty()"
    MEND_GIT = (
        "mend that, or add --no-git to do without git's rules",
        "mend that, or pass git=False to do without git's rules",
    )
    NAME_A_PATH = "name a path in it, or use `kbfs empty`", "name a path in it, or use empty()"
    COPY_AND_REMOVE = "use `kbfs cat`, `put` and `rm`", "use read(), write() and remove()"
    RECURSE = "add -r to delete all that is in it", "pass recursive=True to delete all of it"
    FORCE = "replace it with `--force`, or choose another name", "replace it with force=True"
    EXPECT = "look at it, then add `--expect {version}`", "look at it, then pass expect={version}"
    EXPECT_OR_FORCE = (
        "replace it with `--expect {version}` or `--force`",
        "replace it with expect={version} or force=True",
    )
    PUT_REFUSED = "store the refused bytes with `kbfs put`", "store the refused bytes with write()"
    READ_REFUSED = (
        "read them with `kbfs conflicts show {id} --refused`, and add --force to use them",
        "read them with conflict_bytes({id}), and pass force=True to use them",
    )
    MEND_CLASH = (
        "mend the marked text, store it with `kbfs put --expect {version}`, and resolve with "
        "`--keep stored`",
        'mend the marked text, write() it with expect={version}, and resolve with keep="stored"',
    )
    PICK_VERSION = (
        "add --version N for an older version, or --id for another document of the trash",
        "pass version=N for an older version, or id=ID for another document of the trash",
    )
    GIVE_RULES = "add --deny TERM or --block-secrets", "pass deny or block_secrets"
    USE_A_COPY = "or add `--copy`, which needs no FUSE", "or pass copy=True, which needs no FUSE"
    KEEP_COPY = "add --copy, or give an empty folder", "pass copy=True, or give an empty folder"
    DROP_UID = "drop --uid, or use sudo", "drop uid, or use sudo"
    DROP_TRUST_READS = "drop --trust-reads", "drop trust_reads"
