# Throwaway VMs for CI jobs. Nothing here is brought `up`:
#
#   virtspace run builder --copy . -- make test
#
# config.toml makes this a GitLab runner, and github-runner.sh a GitHub one.
name: ci

network:
  egress: internet-only # jobs reach neither this host nor the LAN

defaults:
  image: debian-13
  cpus: 4
  memory: 4GiB
  disk: 40GiB
  user_data: ./user-data.yaml
  agent:
    timeout: 20m

workspaces:
  # For jobs that start VMs of their own. These boot cold.
  nested:
    nested: true
    memory: 8GiB

  # For all others: user-data runs once, and each job gets a clone.
  builder:
    warm: true
