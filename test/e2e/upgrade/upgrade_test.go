//go:build e2e

// Package upgrade has a release's own programs make workspaces, which today's then take over.
package upgrade

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

const (
	mark     = "echo precious | sudo dd of=/dev/vda bs=1M seek=200 conv=fsync"
	readMark = "sudo dd if=/dev/vda bs=1M skip=200 count=1 | grep -a precious"
)

func TestWhatTheFirstReleaseMadeOpensWhole(t *testing.T) {
	harness.RequireLab(t)
	release := harness.Release(t, harness.FirstRelease)
	t.Run("libvirt", func(t *testing.T) { upgradeNative(t, release) })
	t.Run("backup and rename", func(t *testing.T) { lookAfterOld(t, release) })
	t.Run("terraform", func(t *testing.T) { upgradeExport(t, release) })
}

func hasVideo(t *testing.T, domain string) bool {
	t.Helper()
	return strings.Contains(harness.Virsh(t, "dumpxml", domain), "<video>")
}

func lookAfterOld(t *testing.T, release string) {
	p := harness.NewProject(t, "aged", "workspaces: {db: {@small@}}")
	old := func(args ...string) harness.Result { return harness.Finish(t, p.Program(release, args...)) }
	old("up").OK(t)
	old("exec", "db", "--", "sh", "-ec", mark).OK(t)
	p.OK("backup", "-o", "db.tar.zst").OK(t, "its agent is too old")
	p.Run("rescue", "--", "true").Exits(t, 255, "--from")

	p.Write("workspaces: {pg: {@small@, renamed_from: db}}")
	p.OK("up")
	harness.Equal(t, "its mark after a renaming", p.Shell("pg", readMark), "precious")
	old("down", "--yes").Fails(t, "upgrade virtspace")

	p.OK("restore", "db.tar.zst", "--yes")
	harness.Equal(t, "its mark, with today's agent", p.OK("rescue", "pg", "--", "sh", "-c", readMark).Stdout, "precious\n")
}

func upgradeNative(t *testing.T, release string) {
	p := harness.NewProject(t, "old", `
network: {cidr: 10.91.0.0/24}
workspaces:
  db: {@small@, disks: [{name: pg, size: 8MiB, keep: true}], nics: [{dns: [10.91.0.1]}, {ip: 10.91.0.50}]}
  clone: {@small@, warm: true}`)
	old := func(args ...string) harness.Result { return harness.Finish(t, p.Program(release, args...)).OK(t) }
	old("up").Lacks(t, "booted cold")
	for _, name := range []string{"db", "clone"} {
		old("exec", name, "--", "sh", "-ec", mark)
	}
	old("snapshot", "create", "db", "before")
	intact := func(name string) { harness.Equal(t, name+"'s mark", p.Shell(name, readMark), "precious") }
	intact("db")
	p.OK("logs", "db", "--console").OK(t, "SeaBIOS")

	var plan workspace.Plan
	harness.Must(t, json.Unmarshal([]byte(p.OK("plan", "-o", "json").Stdout), &plan))
	changes := map[string]bool{}
	for _, step := range plan.Steps {
		for _, change := range step.Changes {
			changes[change.Field+" "+change.WaitsFor] = true
		}
	}
	harness.Equal(t, "the changes", strings.Join(slices.Sorted(maps.Keys(changes)), ", "), "consoles --restart, hashes , video --restart")
	harness.Equal(t, "how many disks the plan destroys", len(plan.Destroys()), 0)

	// A boot brings the card, also without a manifest.
	p.OK("restart", "clone")
	harness.Equal(t, "whether clone has a card", hasVideo(t, "old.clone"), true)
	intact("clone")

	p.OK("up")
	for _, flag := range []string{"--inactive", "--domain"} {
		if plain := regexp.MustCompile(`field="(agent.env|user_data)" hash="[0-9a-f]+"`).FindString(harness.Virsh(t, "--readonly", "dumpxml", flag, "old.db")); plain != "" {
			t.Errorf("the read-only socket still shows %s", plain)
		}
	}
	p.OK("up", "--restart")
	p.Converged()
	harness.Equal(t, "whether db has a card", hasVideo(t, "old.db"), true)
	intact("db")
	p.OK("logs", "db", "--console").OK(t, "SeaBIOS")

	p.Shell("db", "sudo dd if=/dev/zero of=/dev/vda bs=1M seek=200 count=1 conv=fsync")
	p.OK("snapshot", "restore", "db", "before", "--yes")
	intact("db")
	p.OK("down", "--yes")
	if left := p.Objects(); len(left) != 2 || !strings.HasSuffix(left[0], ".kept-pg.qcow2") || !strings.Contains(left[1], ".owner.") {
		t.Errorf("left on the host: %q", left)
	}
	p.OK("disk", "rm", "pg", "--yes")

	// A disk that the release has kept has no owner mark.
	old("up", "db", "--no-start")
	old("down", "--yes")
	p.OK("up", "db", "--no-start").OK(t, "disks.pg: kept -> attached")
}
