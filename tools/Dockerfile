# From the repository's root: docker build -f tools/Dockerfile -t kbfs .
# docs/containers.md says how to run it.
ARG BASE=python:3.12-slim-bookworm

# pyfuse3 is compiled here, so that the image needs no compiler.
FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libfuse3-dev pkg-config
WORKDIR /src
COPY pyproject.toml README.md LICENSE tools/requirements.txt ./
COPY kbfs kbfs
RUN python -m venv /opt/kbfs \
    && /opt/kbfs/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends fuse3 tini \
    && rm -rf /var/lib/apt/lists/*
# In a venv of its own, kbfs cannot clash with the agent's packages.
COPY --from=build /opt/kbfs /opt/kbfs
COPY tools/entrypoint.sh /usr/local/bin/kbfs-entrypoint
RUN ln -s /opt/kbfs/bin/kbfs /usr/local/bin/kbfs && install -d -o 1000 -g 1000 /kb
# Any user can write here, with or without a home.
ENV KBFS_HOME=/tmp/kbfs
ENTRYPOINT ["kbfs-entrypoint"]
