#!/usr/bin/env bash
# Installs the missing system packages, and makes .venv from the locked versions.
# With --tests, --bench or --cluster, also the programs that those drive.
set -euo pipefail
cd "$(dirname "$0")/.."

python=${PYTHON:-python3}
missing=()

# need PACKAGE TEST...: the package is missing if the test fails.
need() {
    local package=$1
    shift
    "$@" >/dev/null 2>&1 || missing+=("$package")
}
has() { PATH=$PATH:/usr/sbin command -v "$1"; }
has_postgres() { has pg_ctl || compgen -G '/usr/lib/postgresql/*/bin/pg_ctl'; }
has_headers() {
    test -e "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

need python3-venv "$python" -c 'import ensurepip'
need python3-dev has_headers
need gcc has gcc
need libc6-dev test -e /usr/include/stdio.h
need pkg-config has pkg-config
need libfuse3-dev pkg-config --exists fuse3
need fuse3 has fusermount3
need postgresql has_postgres
if [ "${1:-}" = --bench ]; then
    for program in bindfs nginx npm openssl pgbouncer rclone; do
        need "$program" has "$program"
    done
    need nodejs has node
    need ripgrep has rg
    need linux-doc compgen -G '/usr/share/doc/linux-doc*/html/_sources'
    need python3-doc test -d /usr/share/doc/python3/html
elif [ "${1:-}" = --cluster ]; then
    need etcd-server has etcd
    need patroni has patroni
    need python3-etcd /usr/bin/python3 -c 'import etcd'
    need pgbouncer has pgbouncer
elif [ "${1:-}" = --tests ]; then
    for program in chromium curl fio firefox-esr git openssl patch perl pgbouncer rsync tar tini vim; do
        need "$program" has "$program"
    done
    need chromium-headless-shell has chromium-headless-shell
    need git-lfs has git-lfs
    need iproute2 has ip
    need nginx has nginx
    need nodejs has node
    need npm has npm
    need postgresql-client has psql
    need ripgrep has rg
    need runsc has runsc
    need socat has socat
    need tinyproxy-bin has tinyproxy # the program, without Debian's service
    if ! "$python" -c 'import test.test_shutil' >/dev/null 2>&1; then
        missing+=("libpython$("$python" -c 'import sysconfig; print(sysconfig.get_python_version())')-testsuite")
    fi
fi

if [ ${#missing[@]} -gt 0 ]; then
    if ! has apt-get >/dev/null; then
        echo "These are missing, and there is no apt-get; install their equivalents: ${missing[*]}" >&2
        exit 1
    fi
    sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    echo "Installing system packages${sudo[*]:+ with sudo}: ${missing[*]}"
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 \
        "${missing[@]}" >/dev/null
    # Debian starts the servers that it installs, but the cluster and the chain run their own.
    if [ -d /run/systemd/system ]; then
        for package in "${missing[@]}"; do
            case ${1:-}:$package in *:etcd-server | *:patroni | *:nginx | --cluster:pgbouncer | --cluster:postgresql)
                "${sudo[@]}" systemctl disable --quiet --now "${package%-server}" ;;
            esac
        done
    fi
fi

if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "kbfs needs Python 3.11 or later; install one, and name it: make PYTHON=python3.11" >&2
    exit 1
fi

# The path is part of the stamp, as a venv does not survive being moved.
stamp="$PWD $(cat pyproject.toml tools/requirements.txt | sha256sum)"
if [ "$(cat .venv/stamp 2>/dev/null)" != "$stamp" ]; then
    echo "Making .venv. This compiles the FUSE binding, and can take a few minutes."
    "$python" -m venv --clear .venv
    pip=(.venv/bin/pip install --quiet --quiet --disable-pip-version-check)
    "${pip[@]}" --requirement tools/requirements.txt
    "${pip[@]}" --no-deps --editable .
    echo "$stamp" >.venv/stamp
fi

if [ "${1:-}" = --tests ]; then
    stamp=$(cat tests/node/package.json tests/node/package-lock.json | sha256sum)
    if [ "$(cat tests/node/node_modules/stamp 2>/dev/null)" != "$stamp" ]; then
        echo "Installing the tests' Node packages"
        (cd tests/node && npm ci --loglevel=error >/dev/null)
        echo "$stamp" >tests/node/node_modules/stamp
    fi
    # Debian has no oauth2-proxy.
    proxy=7.15.1
    if ! compgen -G ".conda/conda-meta/oauth2-proxy-$proxy-*" >/dev/null; then
        if ! has micromamba >/dev/null; then
            echo "The tests need oauth2-proxy from conda-forge; put micromamba on PATH, and try again." >&2
            echo "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
            exit 1
        fi
        echo "Installing oauth2-proxy"
        micromamba create --quiet --yes --override-channels --channel conda-forge \
            --prefix "$PWD/.conda" "oauth2-proxy=$proxy" >/dev/null
    fi
fi

# An editable install is not compiled, and where Python may not do that later, each start pays.
.venv/bin/python -m compileall -q kbfs
