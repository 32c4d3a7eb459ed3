apiVersion: virtspace.dev/v1alpha1
kind: WorkspaceTemplate
metadata:
  name: debian
spec:
  published: true
  limits: {cpus: 8, memory: 16Gi, disk: 100Gi}
  allowedEnv: [BRANCH]
  workspace: # the keys of a workspace in virtspace.yaml
    image: debian-13
    cpus: 2
    memory: 2GiB
    warm: true
    autostart: true
    agent:
      ready: [{tcp: 22}]
