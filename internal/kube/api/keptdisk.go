package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KeptDisk stands for a disk that outlives its Workspace. The controller makes one for each that it finds on a Host.
// Only spec.delete deletes the disk. Deleting this object never does, since that also happens to all that is in a namespace.
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=virtspace
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="!self.spec.delete || oldSelf.spec.delete || !has(oldSelf.status) || !has(oldSelf.status.phase) || oldSelf.status.phase != 'InUse'",message="the disk is in use: delete its Workspace first"
// +kubebuilder:printcolumn:name=Workspace,type=string,JSONPath=`.spec.workspace`
// +kubebuilder:printcolumn:name=Disk,type=string,JSONPath=`.spec.disk`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name=Host,type=string,JSONPath=`.spec.host`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Project,type=string,JSONPath=`.spec.project`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
type KeptDisk struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec KeptDiskSpec `json:"spec"`
	// +optional
	Status KeptDiskStatus `json:"status,omitzero"`
}

// KeptDiskSpec says which disk it is, and whether that is to go.
// +kubebuilder:validation:XValidation:rule="self.host == oldSelf.host && self.project == oldSelf.project && self.workspace == oldSelf.workspace && self.disk == oldSelf.disk",message="only spec.delete can change"
type KeptDiskSpec struct {
	// The Host that has it.
	// +kubebuilder:validation:MaxLength=253
	Host string `json:"host"`
	// What its namespace is called on that host.
	// +kubebuilder:validation:MaxLength=253
	Project string `json:"project"`
	// The Workspace of this name gets it.
	// +kubebuilder:validation:MaxLength=253
	Workspace string `json:"workspace"`
	// Its name in the template's disks.
	// +kubebuilder:validation:MaxLength=253
	Disk string `json:"disk"`
	// True deletes the disk and its data for good, and then this object. It is refused while the disk is in use.
	// +kubebuilder:default=false
	// +optional
	Delete bool `json:"delete"`
}

// DiskPhase says whether a kept disk can be deleted.
type DiskPhase string

// The phases of a kept disk.
const (
	DiskInUse    DiskPhase = "InUse"
	DiskUnused   DiskPhase = "Unused"
	DiskDeleting DiskPhase = "Deleting"
	DiskUnknown  DiskPhase = "Unknown"
	// DiskUnlisted is that of an object which is about to be removed. The chart lets no other be deleted.
	DiskUnlisted DiskPhase = "Unlisted"
)

// KeptDiskStatus is what the controller last saw of a disk.
type KeptDiskStatus struct {
	// InUse, Unused, Deleting, Unknown while its host does not answer, or Unlisted just before this object goes.
	Phase   DiskPhase `json:"phase,omitempty"`
	Message string    `json:"message,omitempty"`
	// The size that a guest sees.
	Size *resource.Quantity `json:"size,omitempty"`
}

// KeptDiskList is a list of KeptDisks.
// +kubebuilder:object:root=true
type KeptDiskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []KeptDisk `json:"items"`
}
