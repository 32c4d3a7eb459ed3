//go:build e2e

package kubernetes

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/virtspace/virtspace/internal/kube/api"
	"github.com/virtspace/virtspace/test/harness"
)

// loginByTheManual runs the how-to's own lines, for a claim on host a.
func (s *site) loginByTheManual(t *testing.T, w *api.Workspace) {
	page := harness.Read(t, filepath.Join(harness.Root(), "docs/how-to/kubernetes.md"))
	lines := regexp.MustCompile("(?s)## Log in\n.*?```sh\n(.*?)```").FindStringSubmatch(page)[1]
	lines = strings.ReplaceAll(lines, "secret dev-connection", fmt.Sprintf("--namespace %s secret %s", w.Namespace, w.Status.SecretName))

	a, dir := s.hosts["a"], t.TempDir()
	var credentials corev1.Secret
	harness.Must(t, s.Client.Get(t.Context(), keyOf("virtspace/a"), &credentials))
	key := harness.Write(t, filepath.Join(dir, "jump-key"), string(bytes.ReplaceAll(credentials.Data[corev1.SSHAuthPrivateKey], []byte("\r"), nil)))
	known := harness.Write(t, filepath.Join(dir, "jump-known"), string(credentials.Data["known_hosts"]))
	harness.Write(t, filepath.Join(dir, "config"), fmt.Sprintf("BatchMode yes\nHost %s\nIdentityFile %s\nUserKnownHostsFile %s\n", a.address, key, known))
	login := func(where string) {
		script := fmt.Sprintf("cd \"$1\"; chmod 600 jump-key; ssh() { %s ssh -F \"$PWD/config\" \"$@\" hostname; }\n%s", where, lines)
		harness.Equal(t, "the manual's login", harness.Finish(t, s.Command("sh", "-ec", script, "sh", dir)).OK(t).Stdout, w.Name+"\n")
	}
	login("nsenter --net --target " + a.pid)

	s.kubectl(t, "patch", "host", "a", "--type=merge", "--patch", fmt.Sprintf(`{"spec": {"jump": "root@%s"}}`, a.address)).OK(t)
	harness.Eventually(t, "the Secret names the jump", func() bool { return len(s.connection(t, w)["jump"]) > 0 })
	login("command")
}

var commandLine = regexp.MustCompile("`(virtspace|up|sudo|ssh)[ `]|virsh| --[a-z]")

// advisesNoCommand looks at all that the claims' users have been told.
func (s *site) advisesNoCommand(t *testing.T) {
	told := s.kubectl(t, "get", "events", "--all-namespaces", "--field-selector=involvedObject.kind=Workspace", `--output=jsonpath={range .items[*]}{.message}{"\n"}{end}`)
	for line := range strings.Lines(told.OK(t, "spec.rebuild", "administrator").Stdout) {
		if commandLine.MatchString(line) {
			t.Errorf("an event advises a command: %s", line)
		}
	}
}
