package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Workspace claims one VM. Deleting it deletes the VM and its disks, kept ones apart.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=ws,categories=virtspace
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63 && !self.metadata.name.contains('.')",message="the name is the guest's host name: use at most 63 characters, and no dots"
// +kubebuilder:printcolumn:name=Template,type=string,JSONPath=`.spec.templateRef.name`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Host,type=string,JSONPath=`.status.host`
// +kubebuilder:printcolumn:name=Address,type=string,JSONPath=`.status.address`
// +kubebuilder:printcolumn:name=Changes,type=string,JSONPath=`.status.conditions[?(@.type=="Applied")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type Workspace struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec WorkspaceSpec `json:"spec"`
	// +optional
	Status WorkspaceStatus `json:"status,omitzero"`
}

// WorkspaceSpec is what a claim asks for.
type WorkspaceSpec struct {
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the template cannot change: make another Workspace"
	TemplateRef Reference `json:"templateRef"`
	// Changes to the template, within its limits.
	// +optional
	Overrides Overrides `json:"overrides,omitzero"`
	// More public keys for the login.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=8192
	SSHAuthorizedKeys []string `json:"sshAuthorizedKeys,omitempty"`
	// The hosts that it may be placed on. Once placed, it stays.
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
	// Workspaces of one namespace and group go to different hosts, as far as there is room.
	// +kubebuilder:validation:MaxLength=63
	SpreadGroup string `json:"spreadGroup,omitempty"`
	// False shuts the VM down. It keeps its disks, and its room on the host.
	// +kubebuilder:default=true
	Running *bool `json:"running,omitempty"`
	// Cuts the power of a guest that has not shut down after two minutes, when it is stopped, rebuilt or deleted. It may lose what it has not written.
	ForceStop bool `json:"forceStop,omitempty"`
	// A number above status.rebuilt replaces the VM, once, with a new one from the template as it is now.
	// That destroys the root disk and the data disks that are not kept. The kept disks and the Secret stay.
	// +kubebuilder:validation:Minimum=0
	Rebuild int64 `json:"rebuild,omitempty"`
	// Deletes the Workspace this long after its creation, such as 90m or 8h. A template's ttl is the default and the limit.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="write a duration such as 90m or 8h"
	TTL *metav1.Duration `json:"ttl,omitempty"`
}

// ShouldRun applies the default of Running.
func (s WorkspaceSpec) ShouldRun() bool { return s.Running == nil || *s.Running }

// Overrides are the parts of a template that a claim may change.
type Overrides struct {
	// +kubebuilder:validation:Minimum=1
	CPUs *int32 `json:"cpus,omitempty"`
	// A size such as 4Gi.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,6}(\.[0-9]{1,3})?[MGT]i?$`
	Memory string `json:"memory,omitempty"`
	// The size of the root disk, which can grow and not shrink.
	// +kubebuilder:validation:Pattern=`^[0-9]{1,6}(\.[0-9]{1,3})?[MGT]i?$`
	Disk string `json:"disk,omitempty"`
	// Variables for the startup script and for logins, from the template's allowedEnv.
	// +kubebuilder:validation:MaxProperties=64
	Env map[string]string `json:"env,omitempty"`
}

// Phase sums up a Workspace's conditions.
type Phase string

// The phases.
const (
	PhasePending    Phase = "Pending"
	PhaseStarting   Phase = "Starting"
	PhaseReady      Phase = "Ready"
	PhaseStopping   Phase = "Stopping"
	PhaseStopped    Phase = "Stopped"
	PhaseRebuilding Phase = "Rebuilding"
	PhaseFailed     Phase = "Failed"
	PhaseUnknown    Phase = "Unknown"
	PhaseDeleting   Phase = "Deleting"
)

// Phases lists them all.
var Phases = []Phase{PhasePending, PhaseStarting, PhaseReady, PhaseStopping, PhaseStopped, PhaseRebuilding, PhaseFailed, PhaseUnknown, PhaseDeleting}

// WorkspaceStatus is where a claim's VM is, and how it does.
type WorkspaceStatus struct {
	Phase      Phase      `json:"phase,omitempty"`
	Conditions Conditions `json:"conditions,omitempty"`
	// The Host, which is recorded before anything is made there, and never changes.
	Host string `json:"host,omitempty"`
	// What is set aside for it on the host.
	// +optional
	Reserved Resources `json:"reserved,omitzero"`
	// The libvirt domain, once it is made. One that vanishes after that is made again only by a rebuild.
	Domain  string `json:"domain,omitempty"`
	Address string `json:"address,omitempty"`
	// The Secret with the connection details.
	SecretName string `json:"secretName,omitempty"`
	// The fields whose change waits until the VM is stopped and started.
	PendingRestart []string `json:"pendingRestart,omitempty"`
	// The fields whose change only a new VM would take. Raising spec.rebuild makes one.
	PendingRebuild []string `json:"pendingRebuild,omitempty"`
	// The highest spec.rebuild that has been met.
	Rebuilt int64 `json:"rebuilt,omitempty"`
	// The rebuild that has begun, and not ended.
	Rebuilding *Rebuilding  `json:"rebuilding,omitempty"`
	ExpiresAt  *metav1.Time `json:"expiresAt,omitempty"`
	// When the wait for readiness began. It is absent once that has ended.
	StartingSince *metav1.Time `json:"startingSince,omitempty"`
	// When the guest was first asked to shut down. It is absent once it has.
	StoppingSince *metav1.Time `json:"stoppingSince,omitempty"`
	// Stands for the settings that were last applied to the VM.
	Revision string `json:"revision,omitempty"`
	// Stands for the keys that the VM was last given.
	KeysRevision string `json:"keysRevision,omitempty"`
	// The claim in the central cluster, if this one is in a linked cluster.
	Central *CentralClaim `json:"central,omitempty"`
}

// Rebuilding is recorded before a rebuild destroys anything.
type Rebuilding struct {
	// The spec.rebuild that it is to meet.
	Request int64 `json:"request"`
	// The id of the one VM that it may destroy. It is empty if the VM was missing.
	Replaces string `json:"replaces,omitempty"`
}

// CentralClaim is where a linked claim has gone.
type CentralClaim struct {
	Namespace string `json:"namespace"`
	// Empty until the claim is known to exist there.
	UID types.UID `json:"uid,omitempty"`
}

// Report sets the phase, and the Ready condition that goes with it.
func (w *Workspace) Report(phase Phase, reason, message string) {
	status := metav1.ConditionFalse
	switch phase {
	case PhaseReady:
		status = metav1.ConditionTrue
	case PhaseUnknown:
		status = metav1.ConditionUnknown
	}
	w.Status.Phase = phase
	w.Status.Conditions.Set(w.Generation, Ready, status, reason, message)
}

// WorkspaceList is a list of Workspaces.
// +kubebuilder:object:root=true
type WorkspaceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Workspace `json:"items"`
}
