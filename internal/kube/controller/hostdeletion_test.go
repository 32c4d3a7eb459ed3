package controller

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
)

func TestASilentHostIsHeldIfItMayHaveDisks(t *testing.T) {
	for what, c := range map[string]struct {
		status api.HostStatus
		held   bool
	}{
		"never reached":             {api.HostStatus{}, false},
		"seen by the first release": {api.HostStatus{Arch: "amd64"}, true},
		"had none":                  {api.HostStatus{Arch: "amd64", KeptDisks: new(int32(0))}, false},
		"had one":                   {api.HostStatus{Arch: "amd64", KeptDisks: new(int32(1))}, true},
	} {
		host := &api.Host{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}, Status: c.status}
		if why := heldByDisks(host); (why != "") != c.held {
			t.Errorf("%s: got %q", what, why)
		}
		if ready := readinessOf(host, &hostState{trouble: errors.New("silent")}); ready.Message != deletionMessage(host)+"\nsilent" {
			t.Errorf("%s: got %q", what, ready.Message)
		}
		if host.Spec.AbandonKeptDisks = true; heldByDisks(host) != "" {
			t.Errorf("%s: it is held although its disks are given up", what)
		}
	}
}
