package controller

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/layout"
)

// diskEntry is a disk with the object that stands for it.
type diskEntry struct {
	disk   hypervisor.KeptDisk
	object *api.KeptDisk
}

// keptDiskName differs for a later disk of the same names, so that no old wish to delete reaches that.
func keptDiskName(host string, disk hypervisor.KeptDisk) string {
	return strings.Trim(disk.Workspace+"-"+disk.Name, "-") + "-" + layout.Digest(host, disk.Pool, disk.Volume)[:10]
}

// list gives each of a host's disks one object, and removes the objects that stand for none.
// A disk whose namespace is gone or not served is listed in the controller's own, for the administrators.
func (k diskKeeper) list(ctx context.Context, host string, disks []hypervisor.KeptDisk, listed []api.KeptDisk) (entries []diskEntry, err error) {
	namespaces := sync.OnceValues(func() (map[string]string, error) { return k.namespacesByProject(ctx) })
	byName := map[string][]*api.KeptDisk{}
	for i := range listed {
		byName[listed[i].Name] = append(byName[listed[i].Name], &listed[i])
	}
	var errs []error
	spared := map[*api.KeptDisk]bool{}
	for _, disk := range disks {
		wanted := api.KeptDisk{
			ObjectMeta: metav1.ObjectMeta{Name: keptDiskName(host, disk)},
			Spec:       api.KeptDiskSpec{Host: host, Project: disk.Project, Workspace: disk.Workspace, Disk: disk.Name},
		}
		object, err := k.objectFor(ctx, wanted, byName[wanted.Name], namespaces)
		if err == nil {
			entries, spared[object] = append(entries, diskEntry{disk, object}), true
			continue
		}
		errs = append(errs, err)
		for _, namesake := range byName[wanted.Name] {
			spared[namesake] = true
		}
	}
	var surplus []api.KeptDisk
	for i := range listed {
		if !spared[&listed[i]] {
			surplus = append(surplus, listed[i])
		}
	}
	return entries, errors.Join(append(errs, k.unlist(ctx, surplus))...)
}

// objectFor finds or makes a disk's object. One of its name in any other namespace has no say over the disk.
func (k diskKeeper) objectFor(ctx context.Context, wanted api.KeptDisk, namesakes []*api.KeptDisk, namespaces func() (map[string]string, error)) (*api.KeptDisk, error) {
	find := func(fits func(namespace string) bool) int {
		return slices.IndexFunc(namesakes, func(object *api.KeptDisk) bool {
			identity := object.Spec
			identity.Delete = false
			return identity == wanted.Spec && fits(object.Namespace)
		})
	}
	if at := find(func(namespace string) bool { return k.projectOf(namespace).Name == wanted.Spec.Project }); at >= 0 {
		return namesakes[at], nil
	}
	byProject, err := namespaces()
	if err != nil {
		return nil, err
	}
	if wanted.Namespace = byProject[wanted.Spec.Project]; wanted.Namespace != "" {
		// The chart allows this only in the namespaces that are served.
		if err := k.client.Create(ctx, &wanted); !apierrors.IsForbidden(err) {
			return &wanted, err
		}
	}
	if at := find(func(namespace string) bool { return namespace == k.CredentialsNamespace }); at >= 0 {
		return namesakes[at], nil
	}
	wanted.Namespace = k.CredentialsNamespace
	return &wanted, k.client.Create(ctx, &wanted)
}

// namespacesByProject asks the cluster, since a shortened project does not tell its namespace.
func (k diskKeeper) namespacesByProject(ctx context.Context) (map[string]string, error) {
	var all corev1.NamespaceList
	err := k.uncached.List(ctx, &all)
	byProject := map[string]string{}
	for i := range all.Items {
		byProject[k.projectOf(all.Items[i].Name).Name] = all.Items[i].Name
	}
	return byProject, err
}

// unlist removes objects, and no disk.
func (k diskKeeper) unlist(ctx context.Context, objects []api.KeptDisk) error {
	var errs []error
	for i := range objects {
		err := k.show(ctx, &objects[i], api.KeptDiskStatus{Phase: api.DiskUnlisted})
		if err == nil {
			err = k.client.Delete(ctx, &objects[i], client.Preconditions{UID: &objects[i].UID})
		}
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}
