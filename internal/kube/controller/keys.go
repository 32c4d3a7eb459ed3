package controller

import (
	"context"
	"encoding/json"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/spec"
	"github.com/virtspace/virtspace/workspace"
)

// stageSettings is that of an agent which has yet to read its newest settings.
const stageSettings = "settings"

// doorkeeper is the part of a round that decides who may log in, and tells them how.
type doorkeeper struct{ *round }

func (r *round) door() doorkeeper { return doorkeeper{r} }

// keys lists who may log in. It never fails over a mistake: what cannot be read
// lets nobody in. login is nil if the claim has no usable Secret.
func (r doorkeeper) keys(ctx context.Context, login *login) ([]string, error) {
	template := new(api.WorkspaceTemplate)
	if err := r.client.Get(ctx, client.ObjectKey{Name: r.Spec.TemplateRef.Name}, template); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	keys := slices.Concat(keysOfTemplate(template), validKeys(r.Spec.SSHAuthorizedKeys))
	if login != nil {
		keys = append(keys, login.publicKey)
	}
	return keys, nil
}

func validKeys(texts []string) (keys []string) {
	for _, text := range texts {
		if guest, err := (spec.Guest{SSHAuthorizedKeys: []string{text}}).Normalized(); err == nil {
			keys = append(keys, guest.SSHAuthorizedKeys...)
		}
	}
	return keys
}

// keysOfTemplate reads them alone, so that a mistake elsewhere in the template locks nobody out.
func keysOfTemplate(template *api.WorkspaceTemplate) []string {
	var only struct {
		Image string          `json:"image"`
		Keys  json.RawMessage `json:"ssh_authorized_keys"`
	}
	if _ = json.Unmarshal(template.Spec.Workspace.Raw, &only); only.Keys == nil { // an image of the wrong type is an error too
		return nil
	}
	only.Image = "any"
	alone := new(api.WorkspaceTemplate)
	alone.Spec.Workspace.Raw, _ = json.Marshal(only) // it was JSON before
	manifest, err := parseTemplate(alone, api.HostNetwork{})
	if err != nil {
		return nil
	}
	return manifest.Workspaces[0].SSHAuthorizedKeys
}

func (r doorkeeper) revisionOfKeys(keys []string) string {
	return layout.Digest(append([]string{string(r.UID)}, keys...)...)[:16]
}

// setKeys comes before all other work on a VM, and depends on none of it, so that a revoked key is out at once.
func (r doorkeeper) setKeys(ctx context.Context, found *hypervisor.Inspection, keys []string) error {
	revision := r.revisionOfKeys(keys)
	switch {
	case found == nil, found.Stage == workspace.StageIncomplete && r.Status.Domain == "": // Up has yet to make it
		return nil
	case revision != r.Status.KeysRevision:
		// If the outcome is never recorded, the VM may have either set.
		r.Status.KeysRevision = ""
		if err := r.Save(ctx); err != nil {
			return err
		}
	case found.Stage != stageSettings:
		return nil
	}
	conn := r.state.connection
	// The slots for changes may all be taken for minutes.
	err := conn.use(ctx, conn.looks, func(ctx context.Context) error {
		return conn.SetAuthorizedKeys(ctx, r.projectOf(r.Namespace), r.Name, keys)
	})
	if err == nil {
		r.Status.KeysRevision = revision
	}
	return refuse(ctx, "KeysFailed", err)
}
