package controller

import (
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/virtspace/virtspace/internal/kube/api"
)

// These objects are in users' clusters, and their domains on users' hosts, for good.
func TestObjectsOfV1alpha1(t *testing.T) {
	text, err := os.ReadFile("testdata/v1alpha1.yaml")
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
