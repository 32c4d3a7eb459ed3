apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}
rules:
  - {apiGroups: [virtspace.dev], resources: [workspaces], verbs: [list, watch, patch, delete]}
  - {apiGroups: [virtspace.dev], resources: [workspaces/status, workspacetemplates/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  {{- if eq .Values.mode "link" }}
  - {apiGroups: [virtspace.dev], resources: [workspacetemplates], verbs: [list, watch, create, update, delete]}
  # Credentials that are meant for the link. A namespace that is being deleted loses its RoleBindings before its claims.
  - {apiGroups: [""], resources: [secrets], resourceNames: [virtspace-link], verbs: [get, update]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [workspaces.virtspace.dev, workspacetemplates.virtspace.dev]
    verbs: [get, create, patch]
  {{- else }}
  - {apiGroups: [virtspace.dev], resources: [workspacetemplates], verbs: [get, list, watch]}
  # It lists the published templates there. Kubernetes lets it grant nothing that it lacks itself.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [virtspace-link-templates], verbs: [get, update]}
  - {apiGroups: [virtspace.dev], resources: [hosts], verbs: [list, watch, patch]}
  - {apiGroups: [virtspace.dev], resources: [hosts/status, keptdisks/status], verbs: [update]}
  - {apiGroups: [virtspace.dev], resources: [keptdisks], verbs: [list, watch, update, delete]}
  # A host knows a kept disk's namespace only by a name that may be shortened.
  - {apiGroups: [""], resources: [namespaces], verbs: [list]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-leader
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [virtspace-controller], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- if ne .Values.mode "link" }}
  # The Hosts' credentials.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # The kept disks of namespaces that are gone, or not served.
  - {apiGroups: [virtspace.dev], resources: [keptdisks], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-leader
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-leader}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ quote .Release.Namespace }}}]
