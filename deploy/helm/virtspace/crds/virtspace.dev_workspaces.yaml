---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: workspaces.virtspace.dev
spec:
  group: virtspace.dev
  names:
    categories:
    - virtspace
    kind: Workspace
    listKind: WorkspaceList
    plural: workspaces
    shortNames:
    - ws
    singular: workspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.templateRef.name
      name: Template
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.host
      name: Host
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].reason
      name: Changes
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Workspace claims one VM. Deleting it deletes the VM and its disks,
          kept ones apart.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: WorkspaceSpec is what a claim asks for.
            properties:
              forceStop:
                description: Cuts the power of a guest that has not shut down after
                  two minutes, when it is stopped, rebuilt or deleted. It may lose
                  what it has not written.
                type: boolean
              hostSelector:
                description: The hosts that it may be placed on. Once placed, it stays.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              overrides:
                description: Changes to the template, within its limits.
                properties:
                  cpus:
                    format: int32
                    minimum: 1
                    type: integer
                  disk:
                    description: The size of the root disk, which can grow and not
                      shrink.
                    pattern: ^[0-9]{1,6}(\.[0-9]{1,3})?[MGT]i?$
                    type: string
                  env:
                    additionalProperties:
                      type: string
                    description: Variables for the startup script and for logins,
                      from the template's allowedEnv.
                    maxProperties: 64
                    type: object
                  memory:
                    description: A size such as 4Gi.
                    pattern: ^[0-9]{1,6}(\.[0-9]{1,3})?[MGT]i?$
                    type: string
                type: object
              rebuild:
                description: |-
                  A number above status.rebuilt replaces the VM, once, with a new one from the template as it is now.
                  That destroys the root disk and the data disks that are not kept. The kept disks and the Secret stay.
                format: int64
                minimum: 0
                type: integer
              running:
                default: true
                description: False shuts the VM down. It keeps its disks, and its
                  room on the host.
                type: boolean
              spreadGroup:
                description: Workspaces of one namespace and group go to different
                  hosts, as far as there is room.
                maxLength: 63
                type: string
              sshAuthorizedKeys:
                description: More public keys for the login.
                items:
                  maxLength: 8192
                  type: string
                maxItems: 32
                type: array
              templateRef:
                description: Reference names another object.
                properties:
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: 'the template cannot change: make another Workspace'
                  rule: self == oldSelf
              ttl:
                description: Deletes the Workspace this long after its creation, such
                  as 90m or 8h. A template's ttl is the default and the limit.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 90m or 8h
                  rule: duration(self) >= duration('1s')
            required:
            - templateRef
            type: object
          status:
            description: WorkspaceStatus is where a claim's VM is, and how it does.
            properties:
              address:
                type: string
              central:
                description: The claim in the central cluster, if this one is in a
                  linked cluster.
                properties:
                  namespace:
                    type: string
                  uid:
                    description: Empty until the claim is known to exist there.
                    type: string
                required:
                - namespace
                type: object
              conditions:
                description: Conditions is a list with one entry for each type.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              domain:
                description: The libvirt domain, once it is made. One that vanishes
                  after that is made again only by a rebuild.
                type: string
              expiresAt:
                format: date-time
                type: string
              host:
                description: The Host, which is recorded before anything is made there,
                  and never changes.
                type: string
              keysRevision:
                description: Stands for the keys that the VM was last given.
                type: string
              pendingRebuild:
                description: The fields whose change only a new VM would take. Raising
                  spec.rebuild makes one.
                items:
                  type: string
                type: array
              pendingRestart:
                description: The fields whose change waits until the VM is stopped
                  and started.
                items:
                  type: string
                type: array
              phase:
                description: Phase sums up a Workspace's conditions.
                type: string
              rebuilding:
                description: The rebuild that has begun, and not ended.
                properties:
                  replaces:
                    description: The id of the one VM that it may destroy. It is empty
                      if the VM was missing.
                    type: string
                  request:
                    description: The spec.rebuild that it is to meet.
                    format: int64
                    type: integer
                required:
                - request
                type: object
              rebuilt:
                description: The highest spec.rebuild that has been met.
                format: int64
                type: integer
              reserved:
                description: What is set aside for it on the host.
                properties:
                  cpus:
                    format: int32
                    minimum: 0
                    type: integer
                  disk:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                type: object
              revision:
                description: Stands for the settings that were last applied to the
                  VM.
                type: string
              secretName:
                description: The Secret with the connection details.
                type: string
              startingSince:
                description: When the wait for readiness began. It is absent once
                  that has ended.
                format: date-time
                type: string
              stoppingSince:
                description: When the guest was first asked to shut down. It is absent
                  once it has.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the name is the guest''s host name: use at most 63 characters,
            and no dots'
          rule: self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')
    served: true
    storage: true
    subresources:
      status: {}
