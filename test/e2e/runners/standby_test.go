//go:build e2e

package runners

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/libvirt"
	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

const fromStandby, notFromStandby = "taken from standby", "no standby VM is ready"

// waiting names the domains that a job could take.
func waiting(t *testing.T, p *harness.Project) (domains []string) {
	t.Helper()
	var listed []workspace.Standby
	harness.Must(t, json.Unmarshal([]byte(p.OK("standby", "ls", "-o", "json").Stdout), &listed))
	for _, vm := range listed {
		if vm.Ready {
			domains = append(domains, vm.Domain)
		}
	}
	return domains
}

// refills counts the processes that jobs have left in the background.
func refills() (count int) {
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range commands {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), "standby\x00fill\x00--after") {
			count++
		}
	}
	return count
}

func awaitRefills(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the refills end", func() bool { return refills() == 0 })
}

func requireOnlyStandby(t *testing.T, p *harness.Project, count int) []string {
	t.Helper()
	awaitRefills(t)
	domains := waiting(t, p)
	all := slices.DeleteFunc(strings.Fields(harness.Virsh(t, "list", "--all", "--name")), func(name string) bool { return strings.HasPrefix(name, "virtspace-lock") })
	if len(domains) != count || len(all) != count {
		log, _ := os.ReadFile(filepath.Join(p.Home, ".local/state/virtspace/standby.log"))
		t.Fatalf("want %d standby VMs and nothing else, got %v among %v\n%s", count, domains, all, log)
	}
	return domains
}

func TestStandby(t *testing.T) {
	harness.Long(t, "it starts a VM for each of many jobs")
	t.Parallel()
	if !harness.OwnLab(t) {
		return
	}
	ports := fencedLab(t)
	const keys = "image: ./guest.qcow2, cpus: 1, memory: 192MiB, disk: 256MiB, standby: "
	p := harness.NewProject(t, "ci", "workspaces: {vm: {"+keys+"2}}")
	harness.Exec(t, "cp", harness.Guest(t, "tiny"), filepath.Join(p.Dir, "guest.qcow2")).OK(t)
	p.Env = []string{"XDG_CONFIG_HOME=" + p.Dir}
	p.OK("standby", "fill").Lacks(t, cold)
	first := requireOnlyStandby(t, p, 2)

	t.Run("each job gets its own, once, and the stock is refilled", func(t *testing.T) {
		results := make([]harness.Result, 3)
		var jobs sync.WaitGroup
		for i := range results {
			jobs.Go(func() {
				results[i] = p.Run("run", "--", "sh", "-c", "mkdir used && sudo cat /sys/class/dmi/id/product_uuid")
			})
		}
		jobs.Wait()
		var machines, said []string
		for _, result := range results {
			machines, said = append(machines, result.OK(t).Stdout), append(said, result.Stderr)
		}
		if requireDistinct(t, machines...); strings.Count(strings.Join(said, ""), fromStandby) < 2 {
			t.Errorf("two stood by, and the jobs said:\n%s", strings.Join(said, "--\n"))
		}
		if now := requireOnlyStandby(t, p, 2); slices.ContainsFunc(now, func(name string) bool { return slices.Contains(first, name) }) {
			t.Errorf("%v stand by again, after %v", now, first)
		}
	})

	t.Run("only the last refill waits for its turn", func(t *testing.T) {
		host, err := libvirt.Open(t.Context(), "qemu:///system", "")
		harness.Must(t, err)
		defer host.Close()
		domain := waiting(t, p)[0]
		_, release, err := host.Locks.Take(t.Context(), domain[:strings.LastIndex(domain, "-")]+"-fill", func(string) {})
		harness.Must(t, err)
		defer release()
		p.OK("run", "--", "true").OK(t, fromStandby)
		p.OK("run", "--", "true").OK(t, fromStandby)
		harness.Eventually(t, "one refill is left", func() bool { return refills() == 1 })
		release()
		requireOnlyStandby(t, p, 2)
	})

	t.Run("of many that want the last ones, each is got", func(t *testing.T) {
		var drains sync.WaitGroup
		for range 6 {
			drains.Go(func() { p.Run("standby", "drain").OK(t) })
		}
		drains.Wait()
		requireNoJobs(t)
		p.OK("standby", "fill")
	})

	t.Run("one holds no secret, and cannot reach another", func(t *testing.T) {
		p.Write("workspaces: {vm: {" + keys + "2, agent: {env: {TOKEN: {from_env: TOKEN}}, startup_script: 'echo $TOKEN >>/tmp/ran'}}}")
		other := strings.Fields(harness.Sh(t, `for domain; do virsh dumpxml "$domain" | grep -o ' ip="[^"]*' | cut -c6-; done`, waiting(t, p)...))
		harness.Equal(t, "the addresses", len(other), 2)
		command := p.Command("run", "-e", "MORE=more", "--", "sh", "-c", `cat /tmp/ran; echo $MORE; for to; do ping -c 1 -W 2 $to >/dev/null && echo reached; done; true`, "sh", other[0], other[1])
		command.Env = append(command.Env, "TOKEN=hush-hush")
		harness.Equal(t, "what the job saw", harness.Finish(t, command).OK(t, fromStandby).Stdout, "hush-hush\nmore\nreached\n")
		requireOnlyStandby(t, p, 2)
		harness.Equal(t, "the files with the secret", harness.Sh(t, `grep -l hush-hush "$1"/vs1.standby-* "$1"/vs1._.warm.* || true`, harness.PoolDir), "")
	})

	t.Run("GitLab finds its job's again, which reaches its server", func(t *testing.T) {
		p.Write("workspaces: {vm: {" + keys + "1}}")
		p.OK("standby", "fill")
		requireOnlyStandby(t, p, 1)
		job := newGitLabJob(t, p)
		p.WriteFile("response.json", fmt.Sprintf(`{"id": 7, "token": "t", "git_info": {"repo_url": "http://198.51.100.1:%d/x.git"}}`, ports[1]))
		job.stage("", "prepare").OK(t, fromStandby)
		harness.Equal(t, "what the job reaches", job.run(attempts(ports)).OK(t).Stdout, "1-internet 8-other-service\n")
		job.stage("", "cleanup", "-f", p.Dir).OK(t)
		job.run("true").Exits(t, systemFailure, "not on the host")
		requireOnlyStandby(t, p, 1)
	})

	t.Run("one that differs is not handed out", func(t *testing.T) {
		before := waiting(t, p)
		p.OK("run", "--disk", "300MiB", "--warm", "--", "true").OK(t, notFromStandby)
		harness.Equal(t, "the stock after another shape's job", fmt.Sprint(requireOnlyStandby(t, p, 1)), fmt.Sprint(before))
		for what, change := range map[string]func(){
			"the image": func() {
				harness.Exec(t, "qemu-img", "snapshot", "-c", "other", filepath.Join(p.Dir, "guest.qcow2")).OK(t)
			},
			"the filter": func() { p.WriteFile("virtspace/config.yaml", "runner: {egress: all}") },
			"a stop":     func() { harness.Sh(t, `virsh destroy "$1" && virsh start "$1"`, before[0]) },
			// libvirt-guests does this at the host's reboot, after which ids count from 1 again.
			"a save, with the same id": func() {
				harness.Sh(t, `virsh managedsave "$1" && virsh start "$1"
					virsh metadata "$1" "$2" --key lease --live --config --set "<lease version='1' standby-run='$(virsh domid "$1")'/>"`, before[0], layout.LeaseNamespace)
			},
		} {
			change()
			p.OK("run", "--", "true").OK(t, notFromStandby)
			now := requireOnlyStandby(t, p, 1)
			if slices.Equal(now, before) {
				t.Errorf("%v outlasted %s", now, what)
			}
			before = now
		}
	})

	t.Run("one whose guest has died is passed over", func(t *testing.T) {
		project, _, _ := strings.Cut(waiting(t, p)[0], ".")
		p.Run("exec", "--project", project, "vm", "--", "sudo", "killall", "dropbear")
		p.OK("run", "--", "true").OK(t, "no longer works", notFromStandby)
		requireOnlyStandby(t, p, 1)
	})

	t.Run("one yields its memory to a job", func(t *testing.T) {
		p.WriteFile("virtspace/config.yaml", "runner: {egress: all, memory_limit: 300MiB}")
		other := harness.NewProject(t, "other", "workspaces: {vm: {@small@, warm: true}}")
		other.Env = p.Env
		other.OK("run", "--", "true").OK(t, "removing a standby VM")
		requireOnlyStandby(t, p, 0)
		p.Write("workspaces: {vm: {" + keys + "2}}")
		p.OK("standby", "fill").OK(t, "1 of 2 stand by")
	})

	t.Run("a reboot of the host leaves nothing after gc", func(t *testing.T) {
		harness.Virsh(t, "destroy", waiting(t, p)[0])
		p.OK("gc", "--expired", "--yes").OK(t, "stopped while it stood by")
		requireNoJobs(t)
	})

	p.OK("standby", "fill")
	p.OK("standby", "drain", "absent").OK(t, "no such standby VM")
	p.OK("run", "--", "true").OK(t, fromStandby)
	p.OK("down") // beside that job's refill
	awaitRefills(t)
	requireNoJobs(t)
}

func TestManyJobsWithKillsShareNoVMAndLeaveNothing(t *testing.T) {
	harness.Long(t, "200 jobs")
	if !harness.OwnLab(t) {
		return
	}
	const count, atOnce = 200, 8
	p := harness.NewProject(t, "ci", "workspaces: {vm: {@small@, standby: 4, ttl: 2m}}")
	p.OK("standby", "fill")
	random := rand.New(rand.NewPCG(1, 2))
	machines, slots := make([]string, count), make(chan struct{}, atOnce)
	var jobs sync.WaitGroup
	for i := range count {
		kills, after := random.IntN(4) == 0, time.Duration(random.ExpFloat64()*float64(2*time.Second))
		slots <- struct{}{}
		jobs.Go(func() {
			defer func() { <-slots }()
			var output, said strings.Builder
			command := p.Command("run", "--", "sh", "-c", "mkdir used && sudo cat /sys/class/dmi/id/product_uuid || echo shared")
			command.Stdout, command.Stderr = &output, &said
			err := command.Start()
			if err == nil && kills {
				defer time.AfterFunc(after, func() { _ = command.Process.Kill() }).Stop()
			}
			if err == nil {
				err = command.Wait()
			}
			if machines[i] = output.String(); err != nil && command.ProcessState.ExitCode() != -1 || strings.Contains(machines[i], "shared") {
				t.Errorf("job %d: %v\n%s%s", i, err, &output, &said)
			}
		})
	}
	jobs.Wait()
	requireDistinct(t, machines...)
	awaitRefills(t)
	p.OK("standby", "drain")
	harness.Eventually(t, "the killed jobs' leases end", func() bool {
		p.OK("gc", "--expired", "--yes")
		return len(jobsOnHost(t)) == 0
	})
	p.OK("run", "--", "true")
	awaitRefills(t)
	p.OK("standby", "drain")
	requireNoJobs(t)
}
