# The two images of a cloud run. `dispatcher image FILE` builds and pushes both. From a checkout:
#   docker build --file docker/Dockerfile --target worker .
# BASE may be any image that has apt, and in which `python3` is 3.11 or later.
ARG BASE=docker.io/library/debian:bookworm-slim

FROM ${BASE} AS python
USER root
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates procps python3 \
 && rm -rf /var/lib/apt/lists/*
ENV LANG=C.UTF-8 PYTHONUNBUFFERED=1
# A VM's boot configuration names the program.
ENTRYPOINT []

# This pip stays in this stage and the next, out of the images.
FROM python AS worker-libraries
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install --yes --no-install-recommends python3-venv \
 && python3 -m venv /opt/pip \
 && python3 -m venv --without-pip --system-site-packages /opt/measure
COPY constraints.txt docker/worker-requirements.txt /tmp/
RUN /opt/pip/bin/pip --python /opt/measure/bin/python install --no-cache-dir --ignore-installed \
    --constraint /tmp/constraints.txt --requirement /tmp/worker-requirements.txt

FROM worker-libraries AS dispatcher-libraries
COPY docker/dispatcher-requirements.txt /tmp/
RUN /opt/pip/bin/pip --python /opt/measure/bin/python install --no-cache-dir \
    --constraint /tmp/constraints.txt --requirement /tmp/dispatcher-requirements.txt

FROM python AS dispatcher
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install --yes --no-install-recommends git git-lfs redis-server \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 10002 dispatcher
COPY --from=dispatcher-libraries /opt/measure /opt/measure
COPY gcp /opt/measure/src/gcp
COPY measurer /opt/measure/src/measurer
COPY dispatcher /opt/measure/src/dispatcher
ARG VERSION=0
COPY docker/install.sh /tmp/
RUN sh /tmp/install.sh dispatcher dispatcher "$VERSION"
USER dispatcher
CMD ["dispatcher", "--help"]

# Every VM pays for this pull, so it has nothing that only the dispatcher or a report needs.
FROM python AS worker
COPY --from=worker-libraries /opt/measure /opt/measure
ARG DEBIAN_FRONTEND=noninteractive
ARG PACKAGES=""
RUN useradd --create-home --uid 10001 trial \
 && if [ -n "$PACKAGES" ]; then \
      apt-get update \
      && apt-get install --yes --no-install-recommends $PACKAGES \
      && rm -rf /var/lib/apt/lists/*; \
    fi
COPY gcp /opt/measure/src/gcp
COPY measurer /opt/measure/src/measurer
ARG VERSION=0
COPY docker/install.sh /tmp/
RUN sh /tmp/install.sh measure-worker measurer "$VERSION"
# The worker is root so that it can start trials as this user, which cannot read or signal it.
ENV MEASURE_WORKER_TRIAL_USER=trial
CMD ["measure-worker", "--help"]
