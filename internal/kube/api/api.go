// Package api has the resources of the group virtspace.dev. Their definitions
// in the Helm chart and their copying methods are generated from it.
//
// +kubebuilder:object:generate=true
// +groupName=virtspace.dev
// +versionName=v1alpha1
package api

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
)

// GroupVersion is that of all the kinds.
var GroupVersion = schema.GroupVersion{Group: "virtspace.dev", Version: "v1alpha1"}

// NewScheme knows these kinds and Kubernetes' own.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	scheme.AddKnownTypes(GroupVersion, &Host{}, &HostList{}, &WorkspaceTemplate{}, &WorkspaceTemplateList{}, &Workspace{}, &WorkspaceList{}, &KeptDisk{}, &KeptDiskList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return scheme
}

// The types of condition.
const (
	// Ready is on Hosts, templates and Workspaces. A Workspace is Ready when its agent says so.
	Ready = "Ready"
	// Placed says that a Workspace has a host.
	Placed = "Placed"
	// Applied says that the VM is as the Workspace, its template and its Host ask, and that no change waits.
	Applied = "Applied"
)

// Conditions is a list with one entry for each type.
// +listType=map
// +listMapKey=type
type Conditions []metav1.Condition

// Set records a condition, as seen at a generation of its object.
func (c *Conditions) Set(generation int64, kind string, status metav1.ConditionStatus, reason, message string) {
	const mostRunes = 2000
	if runes := []rune(message); len(runes) > mostRunes {
		message = string(runes[:mostRunes]) + "…"
	}
	meta.SetStatusCondition((*[]metav1.Condition)(c), metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message, ObservedGeneration: generation})
}

// Restamp makes conditions that were copied from another object speak of this one's generation.
func (c Conditions) Restamp(generation int64) {
	for i := range c {
		c[i].ObservedGeneration = generation
	}
}

// Get returns the zero value for a condition that is not there.
func (c Conditions) Get(kind string) metav1.Condition {
	if found := meta.FindStatusCondition(c, kind); found != nil {
		return *found
	}
	return metav1.Condition{}
}

// IsTrue reports whether the condition is there and true.
func (c Conditions) IsTrue(kind string) bool { return meta.IsStatusConditionTrue(c, kind) }

// The keys of labels, annotations and finalizers.
const (
	// Finalizer holds a Workspace until its VM is gone, and a Host until its Workspaces and kept disks are.
	Finalizer = "virtspace.dev/clean-up"
	// CentralNamespace, on a linked cluster's Namespace, names the one that its claims go to.
	CentralNamespace = "virtspace.dev/central-namespace"
	// LinkedFrom, on a central Workspace, names the cluster and namespace that it belongs to.
	LinkedFrom = "virtspace.dev/linked-from"
	// RevokedSecret, on a central Workspace, has the UID of a connection Secret whose copy was deleted in the linked cluster.
	RevokedSecret = "virtspace.dev/revoked-secret"
	// Mirrored labels a WorkspaceTemplate that the link has copied.
	Mirrored = "virtspace.dev/mirrored"
)
