//go:build e2e

package runners

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// listenerStandIn ends each start with the next status in its configuration. Like actions/runner's
// Runner.Listener, it leaves an update (3 or 4) to a process that ends by making update.finished in the current folder.
const listenerStandIn = `#!/bin/sh
mkdir -p /opt/actions-runner/bin
cat >/opt/actions-runner/bin/Runner.Listener <<'END'
#!/bin/sh
[ "$*" = run ] || exit 64
[ ! -e /tmp/updating ] || exit 65
echo >>/tmp/starts
status=$(echo "$ACTIONS_RUNNER_INPUT_JITCONFIG" | cut -d , -f "$(wc -l </tmp/starts)")
echo "listener: $status"
case $status in
3 | 4) touch /tmp/updating; (sleep 2; rm /tmp/updating; touch update.finished) & ;;
esac
exit "$status"
END
chmod 755 /opt/actions-runner/bin/Runner.Listener
chmod 777 /opt/actions-runner
`

func TestTheGitHubExampleExitsAsItsRunnerDid(t *testing.T) {
	harness.Long(t, "a template, and a VM for each case")
	t.Parallel()
	p := harness.NewProject(t, "github", "workspaces: {builder: {@small@, warm: true, user_data: ./install.sh}}")
	p.WriteFile("install.sh", listenerStandIn)
	script := p.WriteFile("github-runner.sh", harness.Read(t, filepath.Join(harness.Root(), "examples", "ci-runner", "github-runner.sh")))
	gh := p.WriteFile("bin/gh", "#!/bin/sh\n[ -n \"$STATUSES\" ] || exit 9\necho \"$STATUSES\"\n")
	harness.Must(t, os.Chmod(gh, 0o755))
	harness.Must(t, os.Symlink(harness.Binary(), filepath.Join(filepath.Dir(gh), "virtspace")))
	for _, c := range []struct {
		what, statuses string
		want, starts   int
	}{
		{"a job after an update and a passing fault", "4,2,0", 0, 3},
		{"a fatal error", "1,0", 1, 1},
		{"a session conflict after an update", "3,5,0", 5, 2},
		{"a fault that does not pass", "2,2,2,0", 2, 3},
		{"a refused registration", "", 9, 0},
	} {
		command := p.Program("sh", script, "owner/repository")
		command.Env = append(command.Env, "PATH="+filepath.Dir(gh)+":"+os.Getenv("PATH"), "STATUSES="+c.statuses)
		result := harness.Finish(t, command).Exits(t, c.want)
		harness.Equal(t, "the starts for "+c.what, strings.Count(result.Stdout, "listener: "), c.starts)
	}
}
