package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Host is a libvirt daemon that workspaces may be placed on.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=virtspace
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Cordoned,type=boolean,JSONPath=`.status.cordoned`
// +kubebuilder:printcolumn:name=Workspaces,type=integer,JSONPath=`.status.workspaces`
// +kubebuilder:printcolumn:name=Free CPUs,type=integer,JSONPath=`.status.free.cpus`
// +kubebuilder:printcolumn:name=Free memory,type=string,JSONPath=`.status.free.memory`
// +kubebuilder:printcolumn:name=Free disk,type=string,JSONPath=`.status.free.disk`
// +kubebuilder:printcolumn:name=Kept disks,type=integer,JSONPath=`.status.keptDisks`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=URI,type=string,JSONPath=`.spec.uri`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Host struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HostSpec `json:"spec"`
	// +optional
	Status HostStatus `json:"status,omitzero"`
}

// HostSpec says how to reach a host, and what to use of it.
type HostSpec struct {
	// A libvirt URI, such as qemu+ssh://virt@nas/system or qemu+tls://nas/system.
	// +kubebuilder:validation:Pattern=`^qemu(\+(ssh|tls|tcp|unix))?://`
	URI string `json:"uri"`
	// A Secret in the controller's namespace. SSH takes ssh-privatekey and known_hosts; TLS takes ca.crt, tls.crt and tls.key.
	CredentialsSecretRef *Reference `json:"credentialsSecretRef,omitempty"`
	// Keeps new workspaces off the host. Those that it has stay.
	Cordoned bool `json:"cordoned,omitempty"`
	// Lets the Host be deleted although it has kept disks. They stay on the host, and are no longer listed.
	AbandonKeptDisks bool `json:"abandonKeptDisks,omitempty"`
	// The storage pool, which is made if it is missing. The default is virtspace.
	Pool string `json:"pool,omitempty"`
	// Replaces what is measured: all threads, all memory but 1Gi, and the pool's free space.
	// +optional
	Limits Resources `json:"limits,omitzero"`
	// The network that each namespace gets on this host.
	// +optional
	Network HostNetwork `json:"network,omitzero"`
	// An SSH destination through which users reach this host's guests. It is only passed on, in connection Secrets.
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9_][A-Za-z0-9_.@:-]*$`
	Jump string `json:"jump,omitempty"`
}

// HostNetwork has the manifest's network keys of the same names.
type HostNetwork struct {
	// +kubebuilder:validation:Enum=nat;isolated;route
	Mode string `json:"mode,omitempty"`
	// +kubebuilder:validation:Enum=all;internet-only
	Egress string `json:"egress,omitempty"`
}

// Reference names another object.
type Reference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Resources is an amount of CPUs, memory and disk.
type Resources struct {
	// +kubebuilder:validation:Minimum=0
	CPUs   *int32             `json:"cpus,omitempty"`
	Memory *resource.Quantity `json:"memory,omitempty"`
	Disk   *resource.Quantity `json:"disk,omitempty"`
}

// HostStatus is what the controller last saw of a host.
type HostStatus struct {
	Conditions Conditions `json:"conditions,omitempty"`
	Arch       string     `json:"arch,omitempty"`
	// Whether it takes no new workspaces: it is cordoned, or being deleted.
	// +optional
	Cordoned bool `json:"cordoned"`
	// How many of this cluster's kept disks it has, in use or not. It is absent until they have been counted.
	KeptDisks *int32 `json:"keptDisks,omitempty"`
	// Whether guests run with KVM, and not under emulation.
	KVM bool `json:"kvm,omitempty"`
	// What workspaces may have in all, once other domains have had theirs.
	// +optional
	Capacity Resources `json:"capacity,omitzero"`
	// What no workspace holds.
	// +optional
	Free Resources `json:"free,omitzero"`
	// +optional
	Workspaces    int32    `json:"workspaces"`
	Images        []string `json:"images,omitempty"`
	WarmTemplates []string `json:"warmTemplates,omitempty"`
}

// HostList is a list of Hosts.
// +kubebuilder:object:root=true
type HostList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Host `json:"items"`
}
