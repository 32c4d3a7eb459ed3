apiVersion: virtspace.dev/v1alpha1
kind: Host
metadata: {name: nas}
spec: {uri: "qemu+ssh://virt@nas/system", abandonKeptDisks: true}
status: {cordoned: true, keptDisks: 1, workspaces: 1}
---
apiVersion: virtspace.dev/v1alpha1
kind: KeptDisk
metadata: {name: dev-data-73a4eae892, namespace: team-a}
spec: {host: nas, project: k8s-team-a, workspace: dev, disk: data, delete: false}
status: {phase: InUse, message: the Workspace dev uses it, size: 50Gi}
---
apiVersion: virtspace.dev/v1alpha1
kind: Workspace
metadata: {name: dev, namespace: team-a}
spec:
  templateRef: {name: debian}
  rebuild: 2
status:
  phase: Rebuilding
  host: nas
  domain: k8s-team-a.dev
  pendingRebuild: [image]
  rebuilt: 1
  rebuilding: {request: 2, replaces: 0123456789ab}
