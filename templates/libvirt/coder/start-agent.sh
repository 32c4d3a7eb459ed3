#!/bin/sh
# Starts Coder's agent, in place of one with an earlier token.
set -eu

: "${CODER_INIT_SCRIPT:?it is empty, since this template was not applied by Coder}"
printf '%s\n' "$CODER_INIT_SCRIPT" >/run/coder-init.sh
# A file, since any user can read a unit's properties.
(umask 077 && printf 'CODER_AGENT_TOKEN=%s\n' "$CODER_AGENT_TOKEN" >/run/coder-agent.env)

systemctl stop coder-agent 2>/dev/null || true
systemd-run --unit coder-agent --collect --uid "$CODER_USER" \
  --property EnvironmentFile=/run/coder-agent.env --property 'WorkingDirectory=~' \
  --property Restart=always --property RestartSec=5 --property OOMPolicy=continue \
  /bin/sh /run/coder-init.sh
