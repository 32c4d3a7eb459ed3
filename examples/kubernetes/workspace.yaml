apiVersion: virtspace.dev/v1alpha1
kind: Workspace
metadata:
  name: dev
spec:
  templateRef: {name: debian}
  overrides:
    memory: 4Gi
    env: {BRANCH: main}
  hostSelector:
    matchLabels: {disk: ssd}
  ttl: 8h
  rebuild: 0 # raise it for a new VM from the template; only kept disks stay
