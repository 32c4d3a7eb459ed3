//go:build e2e

package kubernetes

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/test/harness"
)

// grant returns the file of a kubeconfig for one central namespace.
func (s *site) grant(t *testing.T, namespace string) string {
	program := filepath.Join(filepath.Dir(harness.Binary()), "virtspace-controller")
	text := harness.Finish(t, s.Command(program, "kubeconfig", "apps", "--namespace", namespace)).OK(t, "expires").Stdout
	return harness.Write(t, filepath.Join(t.TempDir(), "kubeconfig"), text)
}

// trespass uses a link's credentials for blue without the link's own checks.
func (s *site) trespass(t *testing.T, kubeconfig string) {
	asLink := func(args ...string) harness.Result {
		return s.kubectl(t, append(args, "--namespace=blue", "--kubeconfig", kubeconfig)...)
	}
	claim := func(annotations string) string {
		return harness.Write(t, filepath.Join(t.TempDir(), "claim.yaml"),
			"apiVersion: virtspace.dev/v1alpha1\nkind: Workspace\nmetadata: {name: secret, annotations: {"+annotations+"}}\nspec: {templateRef: {name: typo}}")
	}
	unmarked, marked := claim(""), claim(api.LinkedFrom+": ''")
	asLink("create", "--filename", unmarked).Fails(t, "must have the annotation")
	asLink("create", "--filename", marked).OK(t)
	harness.Equal(t, "the host", s.await(t, "blue/secret", "TemplateNotPublished").Status.Host, "")
	asLink("replace", "--filename", unmarked).Fails(t, "must have the annotation")
	asLink("delete", "workspace", "secret", "--wait=false").OK(t)
	asLink("delete", "workspace", "web-0", "--wait=false").Fails(t, "only the Workspaces that a link has made")
	asLink("get", "secret", "web-0-connection").Fails(t, "Forbidden")
}

func (s *site) link(t *testing.T) {
	red, blue := s.grant(t, "red"), s.grant(t, "blue")
	for _, forbidden := range [][]string{
		{"--namespace=blue", "get", "workspace", "web-0"}, {"--namespace=blue", "delete", "workspace", "web-0"}, {"--namespace=blue", "get", "secret", "web-0-connection"},
		{"get", "host", "a"}, {"delete", "workspacetemplate", "tiny"},
		{"get", "workspacetemplates"}, {"get", "workspacetemplate", "typo"},
	} {
		s.kubectl(t, append(forbidden, "--kubeconfig", red)...).Fails(t, "Forbidden")
	}

	s.trespass(t, blue)

	apps := newKube(t, []string{"red", "shop"}, "--set=mode=link", "--skip-crds")
	start := func() func() error {
		process := s.image.start(t, apps.account, "link", "--central-kubeconfig", s.image.put(t, harness.Read(t, red)), "--metrics-address=0", "--health-address=0", "--resync=1s")
		return func() error { return process.Signal(os.Interrupt) }
	}
	stop := start()
	harness.Eventually(t, "the template is mirrored", func() bool {
		var copied api.WorkspaceTemplate
		return apps.Client.Get(t.Context(), keyOf("tiny"), &copied) == nil && copied.Status.Conditions.IsTrue(api.Ready)
	})
	apps.kubectl(t, "get", "workspacetemplates").OK(t, "tiny", "192Mi").Lacks(t, "typo")
	apps.servesNoOther(t, "")
	apps.kubectl(t, "annotate", "namespace", "shop", api.CentralNamespace+"=blue").OK(t)
	apps.apply(t, "Workspace", "red/hidden", "templateRef: {name: typo}").OK(t)
	apps.await(t, "red/hidden", "TemplateNotFound")

	// The default credentials do not reach blue; the namespace's own do.
	apps.claim(t, "shop/app", "ttl: 1h")
	apps.await(t, "shop/app", "CentralRefused")
	apps.kubectl(t, "--namespace=shop", "create", "secret", "generic", "virtspace-link", "--from-file", blue).OK(t)
	apps.claim(t, "shop/web-0", "running: false")
	apps.await(t, "shop/web-0", "NameTaken")
	apps.delete(t, "shop/web-0")
	apps.awaitGone(t, "shop/web-0", new(api.Workspace))
	apps.kubectl(t, "--namespace=shop", "wait", "--for=condition=Ready", "--timeout=3m", "workspace/app").OK(t)
	app := apps.await(t, "shop/app", "AgentReady")
	harness.Equal(t, "the domain", app.Status.Domain, "k8s-blue.app")
	harness.Equal(t, "the login", s.hosts[app.Status.Host].login(t, apps.connection(t, app), "hostname"), "app")
	s.replaceSecret(t, apps, app)
	s.hosts[app.Status.Host].login(t, apps.connection(t, app), "touch on-root")
	apps.claim(t, "shop/app", "ttl: 1h, rebuild: 1")
	s.hosts[app.Status.Host].login(t, apps.connection(t, apps.awaitRebuilt(t, "shop/app", 1)), "test ! -e on-root")
	if other := s.await(t, "blue/web-0", "AgentReady"); !other.DeletionTimestamp.IsZero() || !other.Spec.ShouldRun() {
		t.Error("the link touched another's claim")
	}

	// The firewall tells the link from the test by its user, but the controller has that too.
	rule := "OUTPUT -p tcp --dport " + s.Port() + " -m owner --uid-owner 65532 -j REJECT --reject-with tcp-reset"
	s.stopController(t)
	harness.Sh(t, "iptables -I "+rule)
	apps.await(t, "shop/app", "CentralUnreachable")
	apps.claim(t, "shop/app", "ttl: 2h")
	apps.kubectl(t, "get", "workspacetemplate", "tiny").OK(t)
	harness.Sh(t, "iptables -D "+rule)
	s.startController()
	harness.Equal(t, "the added time", apps.await(t, "shop/app", "AgentReady").Status.ExpiresAt.Sub(app.Status.ExpiresAt.Time).String(), "1h0m0s")

	// A deletion waits for the link, and the credentials wait for the claim.
	harness.Must(t, stop())
	apps.kubectl(t, "--namespace=shop", "delete", "secret", "virtspace-link", "--wait=false").OK(t)
	apps.delete(t, "shop/app")
	s.kubectl(t, "patch", "workspacetemplate", "tiny", "--type=merge", "--patch", `{"spec": {"published": false}}`).OK(t)
	start()
	apps.awaitGone(t, "shop/app", new(api.Workspace))
	s.kubectl(t, "--namespace=blue", "get", "workspace", "app").Fails(t, "NotFound")
	apps.awaitGone(t, "shop/app-connection", new(corev1.Secret))
	apps.awaitGone(t, "shop/virtspace-link", new(corev1.Secret))
	apps.awaitGone(t, "tiny", new(api.WorkspaceTemplate))
}
