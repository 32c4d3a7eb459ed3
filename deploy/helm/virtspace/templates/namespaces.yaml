{{- if and .Release.IsUpgrade (.Capabilities.APIVersions.Has "virtspace.dev/v1alpha1/Workspace") }}
{{- $dropped := list }}
{{- range (lookup "virtspace.dev/v1alpha1" "Workspace" "" "").items }}
{{- if and (dig "status" "secretName" "" .) (not (has .metadata.namespace $.Values.namespaces)) }}
{{- $dropped = append $dropped .metadata.namespace | uniq }}
{{- end }}
{{- end }}
{{- if $dropped }}
{{- fail (printf "the Workspaces in %s would lose their logins: pass --set 'namespaces={%s}', or delete them first" (join ", " $dropped) (concat .Values.namespaces $dropped | join ",")) }}
{{- end }}
{{- end }}
# It is bound only in the namespaces that are served.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-namespace
rules:
  # Connection Secrets have names that RBAC cannot match. Watching them revokes a deleted one's key at once.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete]}
  {{- if ne .Values.mode "link" }}
  # It lists there the Secrets that links may read, which takes all the rights of that role.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [roles], resourceNames: [virtspace-link-claims], verbs: [get, update]}
  - {apiGroups: [virtspace.dev], resources: [workspaces], verbs: [get, create, update]}
  - {apiGroups: [virtspace.dev], resources: [keptdisks], verbs: [create]}
  {{- end }}
{{- range .Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}-namespace
  namespace: {{ quote . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $.Release.Name }}-namespace}
subjects: [{kind: ServiceAccount, name: {{ $.Release.Name }}, namespace: {{ quote $.Release.Namespace }}}]
{{- end }}
