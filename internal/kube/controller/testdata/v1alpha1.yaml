apiVersion: virtspace.dev/v1alpha1
kind: Host
metadata: {name: nas, finalizers: [virtspace.dev/clean-up]}
spec:
  uri: qemu+ssh://virt@nas/system
  credentialsSecretRef: {name: nas}
  cordoned: true
  pool: fast
  limits: {cpus: 32, memory: 64Gi, disk: 1Ti}
  network: {mode: nat, egress: internet-only}
  jump: nas
status:
  arch: amd64
  kvm: true
  capacity: {cpus: 32, memory: 64Gi, disk: 1Ti}
  free: {cpus: 28, memory: 60Gi, disk: 994Gi}
  workspaces: 1
  images: [debian-13]
  warmTemplates: ["debian-13 (4 vCPU, 4GiB)"]
---
apiVersion: virtspace.dev/v1alpha1
kind: WorkspaceTemplate
metadata: {name: debian}
spec:
  workspace: {image: debian-13}
  published: true
  limits: {cpus: 8}
  allowedEnv: [BRANCH]
  hostSelector: {matchLabels: {disk: ssd}}
status:
  resources: {cpus: 2, memory: 2Gi, disk: 20Gi}
---
apiVersion: virtspace.dev/v1alpha1
kind: Workspace
metadata: {name: dev, namespace: team-a}
spec:
  templateRef: {name: debian}
  overrides: {cpus: 4, memory: 4Gi, disk: 30Gi, env: {BRANCH: main}}
  sshAuthorizedKeys: [ssh-ed25519 AAAA]
  hostSelector: {matchLabels: {disk: ssd}}
  spreadGroup: web
  running: true
  ttl: 8h0m0s
status:
  phase: Starting
  conditions:
    - {type: Ready, status: "False", reason: Starting, message: stage booting, observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}
  host: nas
  reserved: {cpus: 4, memory: 4Gi, disk: 30Gi}
  domain: k8s-team-a.dev
  address: 10.209.144.134
  secretName: dev-connection
  pendingRestart: [memory]
  expiresAt: "2026-01-01T08:00:00Z"
  startingSince: "2026-01-01T00:00:00Z"
  revision: 0123456789abcdef
  central: {namespace: shop, uid: 6f1c1f0e-5c0a-4a59-9d55-0b2a4e1d7c11}
