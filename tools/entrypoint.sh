#!/bin/sh
# A container's entrypoint: one run around the given command or, with none, a sidecar's run that
# lasts until SIGTERM. docs/containers.md lists its variables.
set -eu

agent=${KBFS_AGENT:?name the agent whose bases this container gets}
at=${KBFS_AT:-/kb}
# Without either, kbfs would make a private store that vanishes with the container.
if [ -z "${KBFS_URL:-}${KBFS_DATABASE_URL:-}" ]; then
    echo "Name the store: set KBFS_URL and KBFS_TOKEN, or KBFS_DATABASE_URL." >&2
    exit 2
fi

case ${KBFS_MODE:-mount} in
mount) copy='' live='' ;;
copy) copy=--copy live='' ;;
live) copy=--copy live=--live ;;
*)
    echo "KBFS_MODE is mount, copy or live, not $KBFS_MODE." >&2
    exit 2
    ;;
esac

if [ $# -gt 0 ]; then
    verb=run
    set -- --at "$at" -- "$@"
else
    verb=mount
    set -- --foreground "$at"
fi

# It fails on the dead mount of a killed sidecar, which kbfs clears; kbfs names any other trouble.
mkdir -p -- "$at" 2>/dev/null || true

# PID 1 must reap the agent's orphans, and pass SIGTERM on.
exec tini -s -- kbfs "$verb" "$agent" ${copy:+"$copy"} ${live:+"$live"} \
    ${KBFS_UID:+--uid "$KBFS_UID"} ${KBFS_GID:+--gid "$KBFS_GID"} \
    ${KBFS_LABEL:+--label "$KBFS_LABEL"} "$@"
