#cloud-config
# GitLab's executor needs git, git-lfs and gitlab-runner in the guest; GitHub needs its runner.
package_update: true
packages: [bash, ca-certificates, curl, git, git-lfs, jq, make, qemu-system-x86, qemu-utils]
write_files:
  - path: /usr/local/sbin/install-runners
    permissions: "0755"
    content: |
      #!/bin/bash
      set -euo pipefail
      curl -fsSL -o /usr/local/bin/gitlab-runner \
        https://gitlab-runner-downloads.s3.amazonaws.com/latest/binaries/gitlab-runner-linux-amd64
      chmod 755 /usr/local/bin/gitlab-runner

      tag=$(curl -fsSL https://api.github.com/repos/actions/runner/releases/latest | jq -r .tag_name)
      mkdir /opt/actions-runner
      curl -fsSL "https://github.com/actions/runner/releases/download/$tag/actions-runner-linux-x64-${tag#v}.tar.gz" |
        tar -xz -C /opt/actions-runner
      /opt/actions-runner/bin/installdependencies.sh
      chown -R dev: /opt/actions-runner
runcmd:
  - /usr/local/sbin/install-runners
