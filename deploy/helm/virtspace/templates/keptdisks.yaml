{{- if ne .Values.mode "link" }}
# These only explain, and in time: without them, the controller still lists the
# disk again, and holds the Host. But a Host's deletion cannot be taken back.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: virtspace-kept-disks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [virtspace.dev], apiVersions: ["*"], resources: [keptdisks], operations: [DELETE]}
  validations:
    - expression: oldObject.?status.?phase.orValue('') == 'Unlisted' || has(namespaceObject.status.phase) && namespaceObject.status.phase == 'Terminating'
      messageExpression: >-
        'this would delete no data. To delete the disk for good: kubectl --namespace ' + oldObject.metadata.namespace +
        ' patch keptdisk ' + oldObject.metadata.name + ' --type merge --patch \'{"spec": {"delete": true}}\''
      message: this would delete no data. To delete the disk for good, set spec.delete to true
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: virtspace-hosts
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [virtspace.dev], apiVersions: ["*"], resources: [hosts], operations: [DELETE]}
  validations:
    - expression: oldObject.?status.?keptDisks.orValue(0) == 0 || oldObject.spec.?abandonKeptDisks.orValue(false)
      message: >-
        the Host has kept disks: delete those that `kubectl get keptdisks --all-namespaces` lists for it,
        or set its spec.abandonKeptDisks to true, which leaves them on the host
      reason: Forbidden
{{- range list "virtspace-kept-disks" "virtspace-hosts" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
{{- end }}
