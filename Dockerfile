# A Prefect worker that runs ebbtide's flows. docs/guides/teams.md says how to start it.
FROM python:3.11-slim-bookworm

# git is for workdirs that are given by URL, and curl for Pulumi's installer.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git openssh-client tini \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/ebbtide
RUN pip install --no-cache-dir --constraint /tmp/ebbtide/constraints.txt '/tmp/ebbtide[postgres]' \
    && rm -r /tmp/ebbtide

RUN useradd --create-home --uid 1000 ebbtide
USER ebbtide
WORKDIR /home/ebbtide
# Pulumi and the SSH client need a user name, also where the platform picks another user id.
ENV USER=ebbtide \
    EBBTIDE_HOME=/home/ebbtide/state \
    EBBTIDE_CACHE=/home/ebbtide/cache \
    PREFECT_WORK_POOL=ebbtide \
    PYTHONUNBUFFERED=1

# Now, so that no run waits for them. A volume mounted on the state folder takes on its owner.
RUN mkdir state && python -c "from ebbtide.infra.local import tools; \
from ebbtide.infra.engine import plugins; \
from ebbtide.infra.world import open_world; \
from ebbtide.jobs.storage.access import RCLONE_VERSION; \
[plugins.install(open_world(False), name) for name in ('gcp', 'oci', 'databricks', 'kubernetes')]; \
tools.conda_program('rclone=' + RCLONE_VERSION, 'rclone')"

# Watchdogs outlive their flows, so process 1 must collect orphans.
ENTRYPOINT ["tini", "--"]
CMD ["sh", "-c", "exec prefect worker start --type process --pool \"$PREFECT_WORK_POOL\""]
