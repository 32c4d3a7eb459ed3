//go:build e2e

package runners

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

const buildFailure, systemFailure = 41, 42

// gitlabJob calls the executor as GitLab Runner does for one job.
type gitlabJob struct {
	t *testing.T
	*harness.Project
}

func newGitLabJob(t *testing.T, p *harness.Project) gitlabJob {
	t.Helper()
	p.WriteFile("response.json", `{"id": 1234, "token": "job-token"}`)
	return gitlabJob{t, p}
}

func (j gitlabJob) stage(image string, args ...string) harness.Result {
	j.t.Helper()
	command := j.Command(append([]string{"gitlab"}, args...)...)
	command.Env = append(command.Env, "BUILD_FAILURE_EXIT_CODE=41", "SYSTEM_FAILURE_EXIT_CODE=42", "BUILD_EXIT_CODE_FILE="+filepath.Join(j.Dir, "exit-code"),
		"JOB_RESPONSE_FILE="+filepath.Join(j.Dir, "response.json"), "CUSTOM_ENV_CI_JOB_ID=999", "CUSTOM_ENV_CI_JOB_IMAGE="+image)
	return harness.Finish(j.t, command)
}

func (j gitlabJob) run(script string) harness.Result {
	j.t.Helper()
	return j.stage("", "run", j.WriteFile("script", script), "build_script")
}

func (j gitlabJob) failsWith(status, script string) harness.Result {
	j.t.Helper()
	harness.Must(j.t, os.RemoveAll(filepath.Join(j.Dir, "exit-code")))
	result := j.run(script).Exits(j.t, buildFailure)
	harness.Equal(j.t, "the script's own status", strings.TrimSpace(harness.Read(j.t, filepath.Join(j.Dir, "exit-code"))), status)
	return result
}

// runnerScript frames a job's lines as the runner's shells/bash.go does: errexit and
// pipefail, the lines in a quoted eval, and a last `exit 0`.
func runnerScript(evalFrame, lines string) string {
	quoted := "$'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`).Replace(lines+"\n") + "'"
	return "#!/usr/bin/env bash\n\ntrap 'exit 1' TERM\n\nset -o pipefail; set -o errexit\nset +o noclobber\n" +
		strings.Replace(evalFrame, "LINES", quoted, 1) + "\nexit 0\n"
}

// The runner uses the second with FF_USE_LEGACY_BASH_EVAL.
const evalInSubshell, evalInPipeline = "(trap 'exit 1' TERM; eval LINES) < /dev/null", ": | eval LINES"

func testGitLab(t *testing.T, p *harness.Project) {
	job := newGitLabJob(t, p)
	job.stage("", "config").OK(t, `"builds_dir": "/var/tmp/gitlab/builds"`)
	for _, image := range []string{harness.Guest(t, "tiny"), "debian-12", "../builder", "http://127.0.0.1:1/x.qcow2"} {
		job.stage(image, "prepare", "builder").Exits(t, buildFailure, "does not allow", "builder, other")
	}
	const script = "mkdir -p /var/tmp/gitlab/builds\ncat\necho \"in $WHICH\"\n"
	job.run(script).Exits(t, systemFailure, "not on the host")

	job.stage("other", "prepare", "builder").OK(t).Lacks(t, "job-token")
	if machines := harness.Virsh(t, "list", "--name"); !strings.Contains(machines, "gitlab-1234-") {
		t.Errorf("the job's own variable must not name its machine, which is among %q", machines)
	}
	job.run(script).OK(t, "in other")
	job.failsWith("42", "exit 42\n")
	job.stage("other", "run", "absent-script", "build_script").Exits(t, systemFailure)
	job.stage("other", "cleanup").OK(t)
	job.stage("other", "cleanup").OK(t)
	requireNoJobs(t)
}

func TestGitLabScriptsRunInAStockDebianAccount(t *testing.T) {
	harness.Long(t, "a boot of Debian")
	t.Parallel()
	job := newGitLabJob(t, harness.NewProject(t, "stock-account", "workspaces: {builder: {image: @debian@, cpus: 1, memory: 1GiB}}"))
	t.Cleanup(func() { job.stage("", "cleanup").OK(t) })
	job.stage("", "prepare", "builder").OK(t)
	job.run(`cmp /etc/skel/.bash_logout ~/.bash_logout && grep -q clear_console ~/.bash_logout && test -x /usr/bin/clear_console &&
		! /usr/bin/clear_console -q && mkdir ~/bin && echo 'from_profile() { echo "a function of the profile"; }' >>~/.profile`).OK(t)

	for _, frame := range []string{evalInSubshell, evalInPipeline} {
		job.run(runnerScript(frame, "echo \"it's $PATH\"\nfrom_profile\ncat")).OK(t, "it's /home/dev/bin:", "a function of the profile")
		job.failsWith("3", runnerScript(frame, "exit 3"))
	}
	job.failsWith("7", runnerScript(evalInSubshell, "sh -c 'exit 7' | cat\necho went on")).Lacks(t, "went on")
	job.failsWith("5", "set -o errexit\nexit 5\n")
	// A script holds the job's secrets, so none may stay behind.
	harness.Equal(t, "the scripts in the guest", job.run(`ls "$(dirname "$0")"/tmp.* | grep -c .`).OK(t).Stdout, "1\n")
}
