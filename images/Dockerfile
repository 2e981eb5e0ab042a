# `touchstone sync --compose` writes the build context: this folder, with the package as touchstone/.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE} AS touchstone-base

# The second line of packages is what test suites take for granted, as every developer's machine has it.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      ca-certificates git nftables passwd python3 python3-venv tzdata util-linux \
      bzip2 curl less media-types netbase patch procps unzip xz-utils zip \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

# The ids are those of `Role` in touchstone/ports/sandbox.py.
# Java takes its home folder from the account, whatever HOME says. /tmp is emptied after each command.
RUN set -e; \
    for role in agent:10001 gate:10002 installer:10003 online-gate:10004; do \
      groupadd --gid "${role#*:}" "${role%:*}"; \
      useradd --uid "${role#*:}" --gid "${role#*:}" --no-create-home --home-dir /tmp "${role%:*}"; \
    done; \
    install -d /etc/touchstone; \
    install -d -m 0711 /state; \
    install -d -m 0700 -o nobody -g nogroup /hub; \
    install -d -m 0700 /runner

COPY requirements/base.txt /opt/touchstone/requirements/
RUN python3 -m venv /opt/touchstone \
 && ln -s /opt/touchstone/lib/python3*/site-packages /opt/touchstone/site-packages \
 && /opt/touchstone/bin/pip install --no-cache-dir --require-hashes --only-binary :all: \
      -r /opt/touchstone/requirements/base.txt

# Any of "claude" and "codex", separated by spaces. Each wheel is used only for the program inside it.
ARG AGENT_CLIS=""
COPY requirements/claude.txt requirements/codex.txt /opt/touchstone/requirements/
RUN set -e; \
    for cli in ${AGENT_CLIS}; do \
      /opt/touchstone/bin/pip install --no-cache-dir --require-hashes --only-binary :all: --no-deps \
        -r "/opt/touchstone/requirements/${cli}.txt"; \
    done

# Any of "gemini" and "opencode". Their Node stays off PATH, so that it never runs a repository's tests.
ARG NPM_AGENT_CLIS=""
ARG NPM_CONFIG_REGISTRY
ARG TOUCHSTONE_CONDA_FORGE_URL
COPY npm /opt/touchstone/npm
RUN set -e; \
    [ -n "${NPM_AGENT_CLIS}" ] || exit 0; \
    node=/opt/touchstone/agents/node; \
    /opt/touchstone/bin/python /opt/touchstone/npm/node.py "$node"; \
    for cli in ${NPM_AGENT_CLIS}; do \
      PATH="$node/bin:$PATH" NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
        sh /opt/touchstone/npm/install.sh "$cli" /opt/touchstone; \
    done; \
    rm -rf /root/.npm /tmp/* "$node/include" "$node/lib/node_modules" "$node/share"; \
    [ -e /opt/touchstone/agents/gemini ] || rm -r "$node"

# Touchstone's environment comes last on PATH, so that it hides no toolchain added later.
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/touchstone/bin \
    LANG=C.UTF-8 \
    TOUCHSTONE_CONTAINER=1 \
    TOUCHSTONE_STATE=/state
ENTRYPOINT ["/bin/sh", "/etc/touchstone/entrypoint.sh"]
CMD ["/opt/touchstone/bin/python", "-P", "-m", "touchstone.container"]

# Touchstone's own layers. A derived image has them last too, so that an upgrade builds nothing else.
# pip installs only what differs from base.txt. Nostr is always there, as a merged setting can turn locks on.
COPY requirements/runtime.txt requirements/nostr.txt /opt/touchstone/requirements/
RUN /opt/touchstone/bin/pip install --quiet --disable-pip-version-check \
      --no-cache-dir --require-hashes --only-binary :all: \
      -r /opt/touchstone/requirements/runtime.txt -r /opt/touchstone/requirements/nostr.txt

COPY entrypoint.sh firewall.nft /etc/touchstone/
COPY launcher.py /usr/local/bin/touchstone

# The context's modes depend on a umask.
COPY touchstone /opt/touchstone/site-packages/touchstone
RUN chmod 0755 /usr/local/bin/touchstone \
 && chmod -R u=rwX,go=rX /opt/touchstone/site-packages/touchstone \
 && /opt/touchstone/bin/python -m compileall -q -x /resources/ /opt/touchstone/site-packages/touchstone
