#!/bin/sh
# Usage: github-runner.sh OWNER/REPOSITORY [WORKSPACE]
#
# Serves one GitHub Actions job in a fresh VM, for `runs-on: virtspace`. Run it in
# a loop, or as a service that restarts. `gh` must be logged in as one of the
# repository's administrators; its token stays on this machine.
set -eu
repository=${1:?name the repository, as OWNER/REPOSITORY}

ACTIONS_RUNNER_INPUT_JITCONFIG=$(gh api --method POST "repos/$repository/actions/runners/generate-jitconfig" \
  -f "name=virtspace-$(date +%s)-$$" -F runner_group_id=1 -f 'labels[]=virtspace' --jq .encoded_jit_config)
export ACTIONS_RUNNER_INPUT_JITCONFIG

# With only its name given, the secret is in no command line.
exec virtspace -f "$(dirname "$0")" run "${2:-builder}" --env ACTIONS_RUNNER_INPUT_JITCONFIG -- /opt/actions-runner/run.sh
