# From the repository's root: docker build -f tools/Dockerfile -t kbfs .
# docs/containers.md says how to run it.
ARG BASE=python:3.12-slim-bookworm
# With --build-arg FUSE=no, the image serves only --copy, and nothing is compiled.
ARG FUSE=yes

FROM ${BASE} AS light
WORKDIR /src
COPY pyproject.toml README.md LICENSE tools/requirements.txt tools/requirements-light.txt ./
COPY kbfs kbfs
ENV PIP_NO_CACHE_DIR=1
RUN python -m venv --without-pip /opt/kbfs \
    && python -m pip --python /opt/kbfs install --requirement requirements-light.txt \
    && python -m pip --python /opt/kbfs install --no-deps .

# With --target server, the image is `kbfs serve`, for tools/compose.yaml.
FROM light AS server
RUN python -m pip --python /opt/kbfs install --no-warn-conflicts -c requirements.txt \
        cryptography fastapi hypercorn jinja2 mcp mdit-py-plugins prometheus-client pygments \
        pyjwt[crypto] pypdfium2 python-calamine python-docx python-multipart python-pptx \
        standardwebhooks starlette \
    && ln -s /opt/kbfs/bin/kbfs /usr/local/bin/kbfs
WORKDIR /
USER 1000:1000
ENV KBFS_HOME=/tmp/kbfs
EXPOSE 8642
ENTRYPOINT ["kbfs", "serve", "--host=0.0.0.0", "--port=8642"]

# pyfuse3 is compiled here, so that the image needs no compiler.
FROM light AS build
ARG FUSE
RUN [ "$FUSE" = no ] || { apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libfuse3-dev pkg-config \
    && python -m pip --python /opt/kbfs install --no-warn-conflicts -c requirements.txt pyfuse3; }

FROM ${BASE}
ARG FUSE
RUN apt-get update \
    && apt-get install -y --no-install-recommends tini $([ "$FUSE" = no ] || echo fuse3) \
    && rm -rf /var/lib/apt/lists/*
# In a venv of its own, kbfs cannot clash with the agent's packages.
COPY --from=build /opt/kbfs /opt/kbfs
COPY tools/entrypoint.sh /usr/local/bin/kbfs-entrypoint
RUN ln -s /opt/kbfs/bin/kbfs /usr/local/bin/kbfs && install -d -o 1000 -g 1000 /kb
# Any user can write here, with or without a home.
ENV KBFS_HOME=/tmp/kbfs
ENTRYPOINT ["kbfs-entrypoint"]
