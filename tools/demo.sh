#!/usr/bin/env bash
# Imports a folder into a throwaway store, and mounts it for two agents. A correct edit lands, a
# stale one is refused, and rm -rf is held.
# It only reads the folder, and never opens your own store.
set -euo pipefail

source=$(realpath -- "$1")
PATH=$(realpath "$(dirname "$0")/..")/.venv/bin:$PATH
work=$(mktemp -d -t kbfs-demo.XXXXXX)
export KBFS_HOME=$work/home
unset KBFS_DATABASE_URL KBFS_MOUNT

clean_up() {
    cd /
    kbfs unmount "$work/writer" >/dev/null 2>&1 || true
    kbfs unmount "$work/editor" >/dev/null 2>&1 || true
    kbfs db stop >/dev/null && rm -rf --one-file-system "$work"
}
trap clean_up EXIT

title() { printf '\n# %s\n' "$1"; }

# show CODES COMMAND: prints and runs the command, which must exit with one of the codes.
show() {
    local code=0
    printf '$ %s\n' "$2"
    bash -c "$2" 2>&1 || code=$?
    if [[ " $1 " != *" $code "* ]]; then
        echo "The demo expected exit code $1, and got $code." >&2
        exit 1
    fi
    [ "$code" = 0 ] || echo "(exit $code)"
}

cd "$work"
mkdir writer editor

title "Load a folder, and give it to two agents"
show "0 3" "kbfs import handbook $(printf %q "$source")"
show 0 "printf 'Releases go out on Tuesday.\\nAnn is on call.\\n' | kbfs put handbook/kbfs-demo.md --force"
show 0 "kbfs link writer handbook && kbfs link editor handbook"
show 0 "kbfs mount writer writer && kbfs mount editor editor"

title "Ordinary tools work"
show 0 "ls writer/handbook | head -n 8"
show 0 "grep -rn 'go out on Tuesday' writer/handbook"
show 0 "mkdir -p writer/handbook/kbfs-notes && echo 'a drfat' > writer/handbook/kbfs-notes/today.md"
show 0 "sed -i s/drfat/draft/ writer/handbook/kbfs-notes/today.md"

title "Both edit one document, and the writer's edit lands beside the editor's"
show 0 "cp writer/handbook/kbfs-demo.md old-copy.md"
show 0 "sed -i s/Tuesday/Thursday/ editor/handbook/kbfs-demo.md"
# Another run's change shows within a second.
for _ in $(seq 200); do grep -q Thursday writer/handbook/kbfs-demo.md && break || sleep 0.1; done
show 0 "sed -i s/Ann/Bo/ writer/handbook/kbfs-demo.md"
show 0 "kbfs cat handbook/kbfs-demo.md"

title "A save from the old copy would take the editor's change back, so it is refused"
show 1 "sed s/Ann/Cy/ old-copy.md > new.md && cp new.md writer/handbook/kbfs-demo.md"
show 0 "cat writer/handbook/kbfs-demo.md writer/.kbfs/status"
show 0 "kbfs unmount editor"
show 3 "kbfs unmount writer"

title "A run that deletes everything deletes nothing"
show 3 "kbfs run writer --at writer -- bash -O dotglob -c 'rm -rf handbook/*; ls -A handbook'"
show 0 "kbfs base list"

title "What waits for the owner"
show 0 "kbfs conflicts"
show 0 "kbfs conflicts show 1"
show 0 "kbfs holds"
