//go:build e2e

package kubernetes

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/test/harness"
)

// site is a central cluster with its controller and two hosts.
type site struct {
	*kube
	top        *testing.T
	image      *image
	hosts      map[string]*host
	controller *os.Process
	// guest has the keys that all templates share.
	guest string
	// imageKeys are a template's for the image tiny, newer or missing.
	imageKeys func(name string) string
}

const small = "cpus: 1, memory: 192MiB, disk: 256MiB"

func serveImages(t *testing.T) (keysOf func(name string) string) {
	tiny := harness.Read(t, harness.Guest(t, "tiny"))
	contents := map[string]string{"/tiny.qcow2": tiny, "/newer.qcow2": tiny + strings.Repeat("\x00", 512)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, found := contents[r.URL.Path]; found {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		} else if r.URL.Path == "/stalled.qcow2" {
			<-r.Context().Done()
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return func(name string) string {
		file := "/" + name + ".qcow2"
		return fmt.Sprintf("image: %q, sha256: '%x'", server.URL+file, sha256.Sum256([]byte(contents[file])))
	}
}

const metricsAddress, healthAddress = "127.0.0.1:18080", "127.0.0.1:18081"

func get(t *testing.T, url string) harness.Result {
	t.Helper()
	return harness.Exec(t, "curl", "--silent", "--fail", url)
}

func (s *site) startController(flags ...string) {
	usual := []string{"--metrics-address", metricsAddress, "--health-address", healthAddress, "--resync=5s", "--host-interval=2s", "--host-timeout=15s"}
	s.controller = s.image.start(s.top, s.account, append(usual, flags...)...)
}

func (s *site) stopController(t *testing.T) {
	harness.Must(t, s.controller.Signal(os.Interrupt))
	_, _ = s.controller.Wait()
}

// TestCluster is one story, since its servers take long to start. Each step needs those before it.
func TestCluster(t *testing.T) {
	harness.RequireLab(t)
	s := &site{kube: newKube(t, []string{"red", "blue"}), top: t, image: unpackImage(t), hosts: map[string]*host{"a": newHost(t, "a", 0), "b": newHost(t, "b", 4)}}
	s.startController()
	s.imageKeys = serveImages(t)
	s.guest = s.imageKeys("tiny") + ", " + small
	template := fmt.Sprintf(`published: true, limits: {memory: 256Mi, cpus: 9}, allowedEnv: [GREETING],
  workspace: {%s, warm: true, agent: {startup_script: 'test "$GREETING" != fail || { echo no such luck; exit 3; }'}}`, s.guest)
	s.apply(t, "WorkspaceTemplate", "tiny", template).OK(t)
	for name, credentials := range map[string][]string{"a": s.hosts["a"].serveSSH(t), "b": s.hosts["b"].serveTLS(t)} {
		s.kubectl(t, append([]string{"--namespace=virtspace", "create", "secret", "generic", name}, credentials...)...).OK(t)
		scheme := map[string]string{"a": "ssh://root@", "b": "tls://"}[name]
		s.apply(t, "Host", name, fmt.Sprintf("uri: 'qemu+%s%s/system', credentialsSecretRef: {name: %s}, limits: {cpus: 8, memory: 4Gi}", scheme, s.hosts[name].address, name)).OK(t)
		s.kubectl(t, "label", "host", name, "name="+name).OK(t)
	}
	s.kubectl(t, "wait", "--for=condition=Ready", "--timeout=2m", "host/a", "host/b", "workspacetemplate/tiny").OK(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"mistakes are named", s.mistakes},
		{"claims spread and survive a killed controller", s.spreadAndKill},
		{"only the listed namespaces are served", s.namespaces},
		{"a host is cut off and comes back", s.cutOff},
		{"a claim changes in place", s.change},
		{"keys are revoked whatever else is wrong", s.revoke},
		{"a network is isolated once its guests have stopped", s.isolate},
		{"a claim is rebuilt once, with its kept disk and its Secret", s.rebuild},
		{"a kept disk is listed, and goes only when asked", s.keptDisk},
		{"another cluster claims through the link", s.link},
		{"kept disks outlive their namespace", s.orphanedDisks},
		{"a host stays for its claims and disks", s.deleteHosts},
		{"deletion leaves nothing", s.cleanUp},
		{"no event advises a command", s.advisesNoCommand},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

func (s *site) mistakes(t *testing.T) {
	s.kubectl(t, "apply", "--dry-run=server", "-f", filepath.Join(harness.Root(), "examples/kubernetes")).OK(t)
	s.apply(t, "Workspace", "red/raw", "templateRef: {name: tiny}, overrides: {domain_xml: x}").Fails(t, "unknown field")
	s.apply(t, "Workspace", "red/a.b", "templateRef: {name: tiny}").Fails(t, "host name")
	s.apply(t, "WorkspaceTemplate", "typo", "workspace: {image: debian-13, memmory: 1GiB}").OK(t)
	s.apply(t, "Workspace", "red/typo", "templateRef: {name: typo}").OK(t)
	s.claim(t, "red/greedy", "overrides: {memory: 1Gi}")
	s.claim(t, "red/large", "overrides: {cpus: 9}")
	s.claim(t, "red/brief", "overrides: {cpus: 9}, ttl: 1s")
	says(t, s.await(t, "red/typo", "InvalidTemplate"), api.Ready, `spec.workspace.memmory: unknown key: did you mean "memory"?`)
	says(t, s.await(t, "red/greedy", "InvalidClaim"), api.Ready, "at most 256MiB")
	large := s.await(t, "red/large", "NoRoom")
	says(t, large, api.Placed, "too few free CPUs (2)")
	harness.Equal(t, "the phase", large.Status.Phase, api.PhasePending)
	s.awaitGone(t, "red/brief", new(api.Workspace))
	s.delete(t, "red/typo", "red/greedy", "red/large")
}

func (s *site) spreadAndKill(t *testing.T) {
	s.claim(t, "red/web-0", "spreadGroup: web, overrides: {env: {GREETING: 'it''s $(me)'}}")
	s.claim(t, "red/web-1", "spreadGroup: web")
	// The lock shows that Up has begun, and the status that it has not ended.
	first := s.awaitThat(t, "red/web-0", "is placed", func(w *api.Workspace) bool { return w.Status.Host != "" })
	s.hosts[first.Status.Host].sh(t, `timeout 120 sh -c 'until ls "$0"/vs1._.* 2>/dev/null; do sleep 0.01; done' "$1"`, harness.PoolDir)
	harness.Must(t, s.controller.Kill())
	s.awaitThat(t, "red/web-0", "was left half made", func(w *api.Workspace) bool { return w.Status.Domain == "" })
	s.claim(t, "blue/web-0", "hostSelector: {matchLabels: {name: b}}")
	s.startController()

	s.kubectl(t, "wait", "--all-namespaces", "--all", "--for=condition=Ready", "--timeout=4m", "workspaces").OK(t)
	s.kubectl(t, "get", "workspaces", "--namespace=red").OK(t, "PHASE", "HOST", "ADDRESS", "Ready")
	zero, one := s.await(t, "red/web-0", "AgentReady"), s.await(t, "red/web-1", "AgentReady")
	harness.Equal(t, "web-0's host", zero.Status.Host, first.Status.Host)
	onA, onB := zero, one
	if zero.Status.Host == "b" {
		onA, onB = one, zero
	}
	harness.Equal(t, "a's domains", s.hosts["a"].domains(t), onA.Status.Domain)
	harness.Equal(t, "b's domains", s.hosts["b"].domains(t), "k8s-blue.web-0 "+onB.Status.Domain)
	s.hosts["b"].run(t, "virsh", "net-list", "--name").OK(t, "virtspace-k8s-blue", "virtspace-k8s-red")
	harness.Equal(t, "the login", s.hosts[zero.Status.Host].login(t, s.connection(t, zero), `echo "$(hostname) $GREETING"`), "web-0 it's $(me)")
	s.loginByTheManual(t, onA)
	s.kubectl(t, "events", "--namespace=red", "--for=workspace/web-0").OK(t, "AgentReady")

	harness.Eventually(t, "the hosts list their warm template", func() bool {
		return s.kubectl(t, "get", "hosts", "--output=jsonpath={.items[*].status.warmTemplates[*]}").Stdout == "tiny.qcow2 (1 vCPU, 192MiB) tiny.qcow2 (1 vCPU, 192MiB)"
	})
	get(t, healthAddress+"/healthz").OK(t, "ok")
	get(t, healthAddress+"/readyz").OK(t, "ok")
	harness.Eventually(t, "three claims count as ready", func() bool { // a starved guest may miss a poll
		return strings.Contains(get(t, metricsAddress+"/metrics").Stdout, `virtspace_workspaces{phase="Ready"} 3`)
	})
	get(t, metricsAddress+"/metrics").OK(t, `virtspace_host_up{host="b"} 1`, `virtspace_host_reserved{host="b",resource="cpus"} 2`)
}

func (s *site) cutOff(t *testing.T) {
	a, b := s.hosts["a"], s.hosts["b"]
	const identify = "virsh domuuid k8s-blue.web-0; virsh domid k8s-blue.web-0"
	before, onA, onB := b.sh(t, identify), a.domains(t), b.domains(t)
	leaving := "red/" + onB[strings.LastIndex(onB, ".")+1:]
	restore := b.cutOff(t)
	s.claim(t, "blue/broken", "hostSelector: {matchLabels: {name: a}}, overrides: {env: {GREETING: fail}}")
	harness.Equal(t, "the phase", s.await(t, "blue/web-0", "HostUnreachable").Status.Phase, api.PhaseUnknown)
	s.delete(t, leaving)
	s.await(t, leaving, "HostUnreachable")
	broken := s.await(t, "blue/broken", "GuestFailed")
	says(t, broken, api.Ready, "no such luck")
	says(t, broken, api.Ready, "log in with the connection Secret")
	harness.Equal(t, "a's domains", a.domains(t), "k8s-blue.broken "+onA)
	harness.Equal(t, "b's domains", b.domains(t), onB)

	restore()
	s.await(t, "blue/web-0", "AgentReady")
	s.awaitGone(t, leaving, new(api.Workspace))
	harness.Equal(t, "the VM", b.sh(t, identify), before)
	harness.Equal(t, "b's domains", b.domains(t), "k8s-blue.web-0")

	// What is removed behind the controller's back is not made anew, empty.
	a.sh(t, "virsh undefine k8s-blue.broken; virsh destroy k8s-blue.broken")
	says(t, s.await(t, "blue/broken", "VMMissing"), api.Ready, "set spec.rebuild to 1")
	lost := a.machineID(t, "k8s-blue.broken")
	s.claim(t, "blue/broken", "rebuild: 1")
	s.awaitRebuilt(t, "blue/broken", 1)
	if a.machineID(t, "k8s-blue.broken") == lost {
		t.Error("the rebuild has kept the old root disk")
	}
	s.delete(t, "blue/broken")
}

const changedSpec = "overrides: {memory: 256Mi, env: {GREETING: new}}"

func (s *site) change(t *testing.T) {
	b, spec := s.hosts["b"], changedSpec
	b.login(t, s.connection(t, s.await(t, "blue/web-0", "AgentReady")), "echo kept >file")
	s.claim(t, "blue/web-0", spec)
	changed := s.await(t, "blue/web-0", "AgentReady")
	harness.Equal(t, "what waits", fmt.Sprint(changed.Status.PendingRestart), "[memory]")
	says(t, s.awaitApplied(t, "blue/web-0", "RestartPending"), api.Applied, "memory")
	harness.Equal(t, "the reservation", changed.Status.Reserved.Memory.String(), "256Mi")
	harness.Equal(t, "the variable", b.login(t, s.connection(t, changed), "echo $GREETING"), "new")
	s.claim(t, "blue/web-0", spec+", running: false")
	s.await(t, "blue/web-0", "Stopped")
	harness.Equal(t, "the state", b.sh(t, "virsh domstate k8s-blue.web-0"), "shut off")
	s.claim(t, "blue/web-0", spec)
	started := s.await(t, "blue/web-0", "AgentReady")
	harness.Equal(t, "what waits", len(started.Status.PendingRestart), 0)
	s.awaitApplied(t, "blue/web-0", "Applied")
	harness.Equal(t, "the file", b.login(t, s.connection(t, started), "cat file"), "kept")
}

func (s *site) cleanUp(t *testing.T) {
	s.awaitGone(t, "blue/web-0-connection", new(corev1.Secret))
	for _, h := range s.hosts {
		h.run(t, "sh", "-c", "virsh list --all --name; virsh net-list --all --name; ls "+harness.PoolDir).OK(t, "base").Lacks(t, "k8s-red.web", "k8s-blue.", "virtspace-k8s")
	}
}
