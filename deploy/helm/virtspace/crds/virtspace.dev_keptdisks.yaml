---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: keptdisks.virtspace.dev
spec:
  group: virtspace.dev
  names:
    categories:
    - virtspace
    kind: KeptDisk
    listKind: KeptDiskList
    plural: keptdisks
    singular: keptdisk
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workspace
      name: Workspace
      type: string
    - jsonPath: .spec.disk
      name: Disk
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.size
      name: Size
      type: string
    - jsonPath: .spec.host
      name: Host
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.project
      name: Project
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          KeptDisk stands for a disk that outlives its Workspace. The controller makes one for each that it finds on a Host.
          Only spec.delete deletes the disk. Deleting this object never does, since that also happens to all that is in a namespace.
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
            description: KeptDiskSpec says which disk it is, and whether that is to
              go.
            properties:
              delete:
                default: false
                description: True deletes the disk and its data for good, and then
                  this object. It is refused while the disk is in use.
                type: boolean
              disk:
                description: Its name in the template's disks.
                maxLength: 253
                type: string
              host:
                description: The Host that has it.
                maxLength: 253
                type: string
              project:
                description: What its namespace is called on that host.
                maxLength: 253
                type: string
              workspace:
                description: The Workspace of this name gets it.
                maxLength: 253
                type: string
            required:
            - disk
            - host
            - project
            - workspace
            type: object
            x-kubernetes-validations:
            - message: only spec.delete can change
              rule: self.host == oldSelf.host && self.project == oldSelf.project &&
                self.workspace == oldSelf.workspace && self.disk == oldSelf.disk
          status:
            description: KeptDiskStatus is what the controller last saw of a disk.
            properties:
              message:
                type: string
              phase:
                description: InUse, Unused, Deleting, Unknown while its host does
                  not answer, or Unlisted just before this object goes.
                type: string
              size:
                anyOf:
                - type: integer
                - type: string
                description: The size that a guest sees.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'the disk is in use: delete its Workspace first'
          rule: '!self.spec.delete || oldSelf.spec.delete || !has(oldSelf.status)
            || !has(oldSelf.status.phase) || oldSelf.status.phase != ''InUse'''
    served: true
    storage: true
    subresources:
      status: {}
