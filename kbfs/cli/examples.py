"""The examples at the end of each command's --help."""

import click

EXAMPLES = """
kbfs base create handbook
kbfs base list --json
kbfs base set handbook --max-delete 20% --retention 90d
kbfs base set handbook --quota 5G --run-quota 200M
kbfs base set handbook --deny "Acme Corp" --block-secrets
kbfs base scan handbook
kbfs base split handbook/hr handbook-hr
kbfs base delete drafts --yes
kbfs link writer handbook
kbfs link reviewer handbook --read-only
kbfs link writer handbook --review
kbfs link writer acme-handbook --as handbook --write notes
kbfs link judge handbook --at release-1  # it sees that snapshot, read-only
kbfs unlink writer handbook
kbfs agent list
kbfs agent credential writer --rotate
kbfs prompt writer --at /kb
kbfs member add ann@example.com handbook --role editor
kbfs member remove ann@example.com handbook
kbfs member list handbook
kbfs token create --agent writer --expires 1h
kbfs token create --user ann@example.com --base handbook --read-only
kbfs token list --all
kbfs token revoke 3f9c2a71d4e0
kbfs token give /kb  # the one in $KBFS_TOKEN
kbfs mount writer /kb
kbfs mount writer /kb --copy --live  # where there is no FUSE
kbfs unmount /kb --json
kbfs run writer --at /kb -- python agent.py
kbfs run writer --at /kb --uid 1000 --label turn-7 -- python agent.py  # as root
kbfs status /kb --new  # after each of the agent's tool calls
kbfs checkpoint /kb
kbfs hook < event.json
kbfs mcp writer
kbfs serve
kbfs serve --port 8642 --public-url https://kb.example.com  # behind a TLS proxy
kbfs serve --public-url https://kb.example.com --user-header X-Forwarded-Email
kbfs import handbook ./docs
kbfs extract handbook --list
kbfs cat handbook/contract.pdf --text
kbfs import handbook ./docs --sync --dry-run
kbfs snapshot create handbook release-1
kbfs snapshot create handbook incident --at "2026-03-01 14:30"
kbfs snapshot list handbook
kbfs snapshot delete handbook release-1
kbfs export handbook ./out
kbfs export handbook ./docs --git  # commits what has changed since it last did
kbfs export handbook ./then --at "2026-03-01 14:30"
kbfs ls handbook/guides
kbfs cat handbook/plan.md --version 3
kbfs put handbook/new.md < new.md
kbfs put handbook/plan.md --expect 3 < plan.md  # refused unless version 3 is stored
kbfs rm -r handbook/drafts
kbfs mv handbook/plan.md handbook/archive
kbfs empty handbook --yes
kbfs grep -i 'refund|return' handbook/policies
kbfs grep -C2 --include '*.md' -e refund -e return handbook wiki
kbfs search "how long does a refund take" handbook
kbfs search refund handbook --include '*.md' --exclude archive --where status=current
kbfs index handbook
kbfs conflicts --base handbook
kbfs conflicts --follow --jsonl  # new conflicts and holds, for alerts
kbfs conflicts show 12
kbfs conflicts show 12 --refused > mine.md
kbfs conflicts resolve 12 --keep merged
kbfs conflicts resolve 12 13 15 --keep stored
kbfs conflicts resolve --run 5f0c2a9e81d7b364 --keep merged
kbfs holds --all
kbfs holds show 4
kbfs holds confirm 4
kbfs holds dismiss 4
kbfs proposals --base handbook
kbfs proposals show 7
kbfs proposals export 7 /tmp/trial
kbfs proposals approve 7
kbfs proposals approve 7 --only guides/refunds.md --only faq
kbfs proposals reject 7 --reason "Prices are set by finance."
kbfs events --base handbook --type proposal
kbfs events --follow --after 1798615200000042 --json
kbfs webhook add https://app.example.com/hooks/kbfs --type proposal.opened
kbfs webhook list
kbfs webhook remove 9b1e04c7a2f3
kbfs runs --agent writer --last 5
kbfs runs show 5f0c2a9e81d7b364
kbfs log handbook/plan.md
kbfs log handbook --since 4120 --follow --jsonl
kbfs blame handbook/plan.md
kbfs blame handbook/plan.md@3 --json  # as it was at version 3
kbfs diff handbook/plan.md 2 5
kbfs diff 5f0c2a9e81d7b364 > run.patch
kbfs trash handbook
kbfs restore handbook/drafts  # from the trash
kbfs restore handbook/plan.md --version 3
kbfs diff handbook --at release-1
kbfs restore handbook/policies --at release-1
kbfs undo 5f0c2a9e81d7b364 --dry-run
kbfs undo 5f0c2a9e81d7b364 --only handbook/plan.md --only handbook/drafts
kbfs upkeep
kbfs gc --base handbook
kbfs purge handbook/keys.txt --yes
kbfs redact handbook --term "Acme Corp" --dry-run
kbfs redact handbook --term - --yes  # asks for the term
kbfs distill notes.md --target AGENTS.md --deny "Acme Corp" --days 30
kbfs distill notes/ --repo ~/shop --target ~/shop/CLAUDE.md --dry-run --explain
kbfs distill pieces --alias storefront --document handbook/memory.md
kbfs db start
kbfs db stop
kbfs db url
kbfs recover
kbfs check
kbfs doctor
kbfs completion bash > ~/.local/share/bash-completion/completions/kbfs
kbfs completion zsh > ~/.zfunc/_kbfs  # a folder on your fpath
kbfs completion fish > ~/.config/fish/completions/kbfs.fish
""".strip().splitlines()


def attach(top: click.Command) -> None:
    """Gives a command its examples. One of a subcommand goes to both."""
    for line in EXAMPLES:
        _, name, word, *_ = [*line.split(), ""]
        if name == top.name:
            below = top.commands.get(word) if isinstance(top, click.Group) else None
            for command in filter(None, (top, below)):
                command.epilog = (command.epilog or "\b\nExamples:") + f"\n  {line}"
