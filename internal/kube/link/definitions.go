package link

import (
	"context"
	"fmt"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/virtspace/virtspace/deploy/helm"
	"github.com/virtspace/virtspace/internal/kube/api"
)

// InstallDefinitions makes the cluster serve Workspaces and WorkspaceTemplates.
func InstallDefinitions(ctx context.Context, local client.Client) error {
	for _, plural := range []string{"workspaces", "workspacetemplates"} {
		if err := install(ctx, local, plural); err != nil {
			return fmt.Errorf("cannot install the definition of %s: %w", plural, err)
		}
	}
	return nil
}

func install(ctx context.Context, local client.Client, plural string) error {
	text, err := helm.Definitions.ReadFile("virtspace/crds/virtspace.dev_" + plural + ".yaml")
	if err != nil {
		return err
	}
	wanted, have := new(unstructured.Unstructured), new(apiextensionsv1.CustomResourceDefinition)
	if err := yaml.Unmarshal(text, wanted); err != nil {
		return err
	}
	key := client.ObjectKeyFromObject(wanted)
	if err := local.Get(ctx, key, have); client.IgnoreNotFound(err) != nil {
		return err
	}
	for _, version := range have.Spec.Versions {
		if version.Name != api.GroupVersion.Version {
			return fmt.Errorf("the cluster has its version %s, which is newer than this program: upgrade virtspace-controller", version.Name)
		}
	}
	if err := local.Apply(ctx, client.ApplyConfigurationFromUnstructured(wanted), client.FieldOwner("virtspace-link"), client.ForceOwnership); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := local.Get(ctx, key, have)
		for _, condition := range have.Status.Conditions {
			if condition.Type == apiextensionsv1.Established && condition.Status == apiextensionsv1.ConditionTrue {
				return true, nil
			}
		}
		return false, err
	})
}
