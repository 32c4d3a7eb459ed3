# Whoever has the built-in role edit or admin in a namespace may claim there, and view may look.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [virtspace.dev], resources: [workspaces], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
  # Deleting one of these deletes no disk, and the answer to that says what does.
  - {apiGroups: [virtspace.dev], resources: [keptdisks], verbs: [get, list, watch, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [virtspace.dev], resources: [workspaces, keptdisks], verbs: [get, list, watch]}
---
# Bind this to those who may see the templates, and all that is written in them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-templates
rules:
  - {apiGroups: [virtspace.dev], resources: [workspacetemplates], verbs: [get, list, watch]}
