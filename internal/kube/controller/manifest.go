package controller

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/spec"
)

// parseTemplate reads a template with the manifest's parser. The manifest has one workspace.
func parseTemplate(template *api.WorkspaceTemplate, network api.HostNetwork) (*spec.Manifest, error) {
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(template.Spec.Workspace.Raw, &keys); err != nil {
		return nil, errors.New("spec.workspace: write the keys of a workspace here, such as image")
	}
	for _, key := range []string{"count", "hosts", "depends_on", "adopted", "renamed_from", "running"} {
		if keys[key] != nil {
			return nil, fmt.Errorf("spec.workspace.%s: a claim stands for one VM by itself: remove this key", key)
		}
	}
	text, err := json.Marshal(struct {
		Network    api.HostNetwork                       `json:"network"`
		Workspaces map[string]map[string]json.RawMessage `json:"workspaces"`
	}{network, map[string]map[string]json.RawMessage{"template": keys}})
	if err != nil {
		return nil, err
	}
	manifest, err := spec.Parse(text, "/virtspace.yaml")
	if mistakes, ok := errors.AsType[spec.Errors](err); ok {
		for i, mistake := range mistakes {
			mistakes[i] = spec.Error{Field: strings.Replace(mistake.Field, "workspaces.template", "spec.workspace", 1), Message: mistake.Message}
		}
	}
	if err != nil {
		return nil, err
	}
	return manifest, checkTemplate(template, &manifest.Workspaces[0])
}

func checkTemplate(template *api.WorkspaceTemplate, machine *spec.Workspace) error {
	if _, err := metav1.LabelSelectorAsSelector(template.Spec.HostSelector); err != nil {
		return fmt.Errorf("spec.hostSelector: %w", err)
	}
	switch {
	case machine.Blank:
		return errors.New("spec.workspace.blank: only the agent can say that a Workspace is Ready, and that takes an image: remove this key")
	case machine.Agent.Disabled:
		return errors.New("spec.workspace.agent.enabled: only the agent can say that a Workspace is Ready: remove this key")
	case len(machine.Ports) > 0:
		return errors.New("spec.workspace.ports: every claim on a host would want the same port: remove this key")
	case machine.BMC != nil:
		return errors.New("spec.workspace.bmc: the controller decides whether the VM runs: remove this key")
	case machine.IdleStop > 0:
		return errors.New("spec.workspace.idle_stop: the controller would start the VM again: remove this key")
	case slices.ContainsFunc(machine.NICs, func(nic spec.NIC) bool { return nic.IP.IsValid() || nic.MAC != "" }):
		return errors.New("spec.workspace.nics: every claim would have the same ip or mac: remove it")
	}
	return nil
}

// applyClaim makes a template's workspace the claim's, within the template's limits.
func applyClaim(machine *spec.Workspace, template *api.WorkspaceTemplate, claim *api.Workspace) error {
	overrides, most := claim.Spec.Overrides, amountOf(template.Spec.Limits, sizeOf(machine))
	machine.Name, machine.Hosts = claim.Name, []spec.Host{{Name: claim.Name}}
	var errs []error
	if overrides.CPUs != nil {
		if machine.CPUs = uint(*overrides.CPUs); int64(machine.CPUs) > most.CPUs {
			errs = append(errs, fmt.Errorf("spec.overrides.cpus: the template allows at most %d", most.CPUs))
		}
	}
	errs = append(errs,
		overrideSize("memory", overrides.Memory, most.Memory, spec.ParseMemory, &machine.Memory),
		overrideSize("disk", overrides.Disk, most.Disk, spec.ParseDisk, &machine.Disk))
	if ttl := claim.Spec.TTL; ttl != nil && machine.TTL > 0 && ttl.Duration > machine.TTL {
		errs = append(errs, fmt.Errorf("spec.ttl: the template allows at most %s", machine.TTL))
	}
	guest, err := spec.Guest{SSHAuthorizedKeys: claim.Spec.SSHAuthorizedKeys, Env: overrides.Env}.Normalized()
	machine.SSHAuthorizedKeys = append(machine.SSHAuthorizedKeys, guest.SSHAuthorizedKeys...)
	if machine.Agent.Env == nil {
		machine.Agent.Env = map[string]spec.Value{}
	}
	for _, name := range slices.Sorted(maps.Keys(guest.Env)) {
		if machine.Agent.Env[name] = (spec.Value{Text: guest.Env[name]}); !slices.Contains(template.Spec.AllowedEnv, name) {
			errs = append(errs, fmt.Errorf("spec.overrides.env: %.80q is not in the template's allowedEnv %v", name, template.Spec.AllowedEnv))
		}
	}
	return errors.Join(append(errs, err)...)
}

// overrideSize reads text as Kubernetes does, where 1G is 10⁹ bytes.
func overrideSize(key, text string, most int64, parse func(string) (spec.Size, error), size *spec.Size) error {
	if text == "" {
		return nil
	}
	quantity, err := resource.ParseQuantity(text)
	if err == nil && quantity.Value() > most {
		err = fmt.Errorf("the template allows at most %s", spec.Size(most))
	}
	if err == nil {
		*size, err = parse(fmt.Sprintf("%dKiB", (quantity.Value()+1023)>>10))
	}
	if err != nil {
		return fmt.Errorf("spec.overrides.%s: %w", key, err)
	}
	return nil
}
