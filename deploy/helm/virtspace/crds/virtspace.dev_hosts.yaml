---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: hosts.virtspace.dev
spec:
  group: virtspace.dev
  names:
    categories:
    - virtspace
    kind: Host
    listKind: HostList
    plural: hosts
    singular: host
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.cordoned
      name: Cordoned
      type: boolean
    - jsonPath: .status.workspaces
      name: Workspaces
      type: integer
    - jsonPath: .status.free.cpus
      name: Free CPUs
      type: integer
    - jsonPath: .status.free.memory
      name: Free memory
      type: string
    - jsonPath: .status.free.disk
      name: Free disk
      type: string
    - jsonPath: .status.keptDisks
      name: Kept disks
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.uri
      name: URI
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Host is a libvirt daemon that workspaces may be placed on.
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
            description: HostSpec says how to reach a host, and what to use of it.
            properties:
              abandonKeptDisks:
                description: Lets the Host be deleted although it has kept disks.
                  They stay on the host, and are no longer listed.
                type: boolean
              cordoned:
                description: Keeps new workspaces off the host. Those that it has
                  stay.
                type: boolean
              credentialsSecretRef:
                description: A Secret in the controller's namespace. SSH takes ssh-privatekey
                  and known_hosts; TLS takes ca.crt, tls.crt and tls.key.
                properties:
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              jump:
                description: An SSH destination through which users reach this host's
                  guests. It is only passed on, in connection Secrets.
                pattern: ^[A-Za-z0-9_][A-Za-z0-9_.@:-]*$
                type: string
              limits:
                description: 'Replaces what is measured: all threads, all memory but
                  1Gi, and the pool''s free space.'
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
              network:
                description: The network that each namespace gets on this host.
                properties:
                  egress:
                    enum:
                    - all
                    - internet-only
                    type: string
                  mode:
                    enum:
                    - nat
                    - isolated
                    - route
                    type: string
                type: object
              pool:
                description: The storage pool, which is made if it is missing. The
                  default is virtspace.
                type: string
              uri:
                description: A libvirt URI, such as qemu+ssh://virt@nas/system or
                  qemu+tls://nas/system.
                pattern: ^qemu(\+(ssh|tls|tcp|unix))?://
                type: string
            required:
            - uri
            type: object
          status:
            description: HostStatus is what the controller last saw of a host.
            properties:
              arch:
                type: string
              capacity:
                description: What workspaces may have in all, once other domains have
                  had theirs.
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
              cordoned:
                description: 'Whether it takes no new workspaces: it is cordoned,
                  or being deleted.'
                type: boolean
              free:
                description: What no workspace holds.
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
              images:
                items:
                  type: string
                type: array
              keptDisks:
                description: How many of this cluster's kept disks it has, in use
                  or not. It is absent until they have been counted.
                format: int32
                type: integer
              kvm:
                description: Whether guests run with KVM, and not under emulation.
                type: boolean
              warmTemplates:
                items:
                  type: string
                type: array
              workspaces:
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
