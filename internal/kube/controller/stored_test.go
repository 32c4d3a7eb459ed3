package controller

import (
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/internal/kube/hypervisor"
)

// These objects are in users' clusters, and their domains on users' hosts, for good.
func TestObjectsOfV1alpha1(t *testing.T) {
	for _, file := range []string{"testdata/v1alpha1.yaml", "testdata/v1alpha1-rebuild.yaml"} {
		t.Run(file, func(t *testing.T) { openObjects(t, file) })
	}
	disk := hypervisor.KeptDisk{Workspace: "dev", Name: "data", Pool: "fast", Volume: "vs1.k8s-team-a.dev.0123456789ab.kept-data.qcow2"}
	if got := keptDiskName("nas", disk); got != "dev-data-73a4eae892" {
		t.Errorf("the KeptDisk's name is now %s", got)
	}
}

func openObjects(t *testing.T, file string) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	decoder, claim := serializer.NewCodecFactory(api.NewScheme(), serializer.EnableStrict).UniversalDeserializer(), new(api.Workspace)
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		if _, _, err := decoder.Decode([]byte(document), nil, claim); err != nil {
			t.Error(err)
		}
	}
	f := &fleet{Options: Options{Prefix: "k8s"}}
	if got := f.domainOf(claim.Namespace, claim.Name); got != claim.Status.Domain {
		t.Errorf("the claim's domain is now %s", got)
	}
	if got := f.domainOf(strings.Repeat("long", 10), "dev"); got != "k8s-longlonglonglonglongbe31343fcd1c9ad7.dev" {
		t.Errorf("a long namespace's domain is now %s", got)
	}
}
