//go:build e2e

package terraform

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

// way is one in which a user has a manifest carried out. Each of its steps must exit with 0.
type way struct {
	name string
	// up also expects that the next plan is empty.
	up   func(p project, replace ...string)
	down func(p project)
}

func throughVirtspace(name string, flags ...string) way {
	return way{
		name: name,
		up: func(p project, replace ...string) {
			p.OK(slices.Concat([]string{"up", "--restart", "--yes"}, replace, flags)...)
			p.OK(append([]string{"plan", "--detailed-exitcode"}, flags...)...)
		},
		down: func(p project) { p.OK(append([]string{"down", "--yes"}, flags...)...) },
	}
}

func byHand(engine string) way {
	return way{
		name: engine,
		up: func(p project, replace ...string) {
			p.OK(append([]string{"export", "terraform", "infra"}, replace...)...)
			p.engine(engine, "infra", "init").OK(p.t)
			p.engine(engine, "infra", "apply", "-auto-approve").OK(p.t)
			p.OK("export", "terraform", "infra")
			p.engine(engine, "infra", "plan", "-detailed-exitcode").OK(p.t)
			p.OK("wait")
		},
		down: func(p project) { p.engine(engine, "infra", "destroy", "-auto-approve").OK(p.t) },
	}
}

// diskBySerial is a script that leaves a disk's device in $disk.
func diskBySerial(serial string) string {
	return `disk=/dev/$(grep -lx ` + serial + ` /sys/block/vd*/serial | cut -d/ -f4); `
}

func (p project) mark(machine, serial, text string) {
	p.t.Helper()
	p.Shell(machine, diskBySerial(serial)+"echo "+text+" | sudo dd of=$disk conv=fsync")
}

// markOn returns the mark, and the size that the guest sees.
func (p project) markOn(machine, serial string) string {
	p.t.Helper()
	return p.Shell(machine, diskBySerial(serial)+`echo "$(sudo head -n 1 $disk | head -c 40 | tr -d '\0') $(($(cat /sys/block/${disk##*/}/size) / 2048))MiB"`)
}

// disks is what `disk ls` says, a line for each.
func (p project) disks() string {
	p.t.Helper()
	var disks []workspace.Disk
	harness.Must(p.t, json.Unmarshal([]byte(p.OK("disk", "ls", "-o", "json").Stdout), &disks))
	var lines []string
	for _, disk := range disks {
		lines = append(lines, fmt.Sprintf("%s/%s %dMiB keep=%t %v", disk.Workspace, disk.Name, disk.SizeBytes>>20, disk.Keep, disk.AttachedTo))
	}
	return strings.Join(slices.Sorted(slices.Values(lines)), "\n")
}

var (
	diskElements = regexp.MustCompile(`(?s)<disk .*?</disk>`)
	diskTargets  = regexp.MustCompile(`dev='vd[a-z]'`)
)

// outcome is what every way must agree on. A disk that is plugged into a running guest gets the next free name, so names and places are left out.
func (p project) outcome() map[string][]string {
	all := p.definitions()
	for name, lines := range all {
		text := diskTargets.ReplaceAllString(strings.Join(lines, "\n"), "")
		disks := slices.Sorted(slices.Values(diskElements.FindAllString(text, -1)))
		all[name] = slices.Concat(strings.Fields(diskElements.ReplaceAllString(text, "")), disks)
	}
	all["(disks)"] = strings.Split(p.disks(), "\n")
	return all
}

func TestTheSameEditsHaveTheSameOutcomeEveryWay(t *testing.T) {
	type marks map[[2]string]string // by machine and serial
	edits := []struct {
		name, from, to string
		replace        []string
		// fresh are written after the edit, and want read. unbroken is a machine that runs on through it.
		fresh, want marks
		unbroken    string
	}{
		{name: "the first day", fresh: marks{{"db", "pg"}: "one"}, want: marks{{"db", "pg"}: "one 8MiB"}},
		{name: "more memory", from: "192MiB", to: "256MiB", want: marks{{"db", "pg"}: "one 8MiB"}},
		{
			name: "a larger disk", from: "disk: 256MiB, disks: [{name: pg, size: 8MiB", to: "disk: 320MiB, disks: [{name: pg, size: 16MiB",
			want: marks{{"db", "pg"}: "one 16MiB"}, unbroken: "db",
		},
		{
			name: "a new disk", from: "keep: true}", to: "keep: true}, {name: wal, size: 4MiB}",
			fresh: marks{{"db", "wal"}: "two"}, want: marks{{"db", "pg"}: "one 16MiB", {"db", "wal"}: "two 4MiB"},
		},
		{
			name: "one more machine", from: "db: {", to: "db: {count: 2, ",
			fresh: marks{{"db-1", "pg"}: "three"}, want: marks{{"db-0", "pg"}: "one 16MiB", {"db-0", "wal"}: "two 4MiB", {"db-1", "pg"}: "three 16MiB"},
		},
		{
			name: "a renamed entry", from: "db: {", to: "store: {renamed_from: db, ",
			want: marks{{"store-0", "pg"}: "one 16MiB", {"store-0", "wal"}: "two 4MiB", {"store-1", "pg"}: "three 16MiB"},
		},
		{
			name: "a new image", from: "first.qcow2, disk: 320MiB, disks: [{name: pg, size: 16MiB, keep: true}, {name: wal, size: 4MiB",
			to:      "second.qcow2, disk: 320MiB, disks: [{name: pg, size: 16MiB, keep: true}, {name: wal, size: 4MiB, keep: true",
			replace: []string{"--replace", "store"},
			want:    marks{{"store-0", "pg"}: "one 16MiB", {"store-0", "wal"}: "two 4MiB", {"store-1", "pg"}: "three 16MiB"},
		},
		{name: "one machine fewer", from: "count: 2", to: "count: 1", want: marks{{"store-0", "pg"}: "one 16MiB", {"store-0", "wal"}: "two 4MiB"}, unbroken: "store-0"},
	}
	harness.Long(t, "each edit is planned and applied in three ways")
	harness.ProviderMirror(t, "dmacvicar/libvirt")
	agreed := map[string]map[string][]string{}
	for _, way := range []way{throughVirtspace("libvirt"), byHand("tofu"), throughVirtspace("terraform", "--backend", "terraform", "--engine", "terraform")} {
		t.Run(way.name, func(t *testing.T) {
			manifest := "workspaces: {db: {cpus: 1, memory: 192MiB, image: ./first.qcow2, disk: 256MiB, disks: [{name: pg, size: 8MiB, keep: true}]}}"
			p := newProject(t, "second-day", manifest)
			harness.Sh(t, `cd "$2"; cp "$1" first.qcow2; cp "$1" second.qcow2; chmod u+w *.qcow2; qemu-img resize -q second.qcow2 +1M`, harness.Guest(t, "tiny"), p.Dir)
			agree := func(edit string, got map[string][]string) {
				if agreed[edit] == nil {
					agreed[edit] = got
				} else if diff := cmp.Diff(agreed[edit], got); diff != "" {
					t.Errorf("after %s (-libvirt +%s):\n%s", edit, way.name, diff)
				}
			}
			for _, edit := range edits {
				boot := func() string { return p.Shell(edit.unbroken, "cat /proc/sys/kernel/random/boot_id") }
				var before string
				if edit.unbroken != "" {
					before = boot()
				}
				manifest = strings.Replace(manifest, edit.from, edit.to, 1)
				p.Write(manifest)
				if edit.replace != nil {
					p.Shell("store-0", "sudo touch /of-the-first-image && sync")
				}
				way.up(p, edit.replace...)
				if edit.replace != nil {
					p.Shell("store-0", "test ! -e /of-the-first-image")
					harness.Sh(t, `cmp "$1/second.qcow2" "$(virsh dumpxml second-day.store-0 --xpath '//backingStore/source' | cut -d'"' -f2)"`, p.Dir)
				}
				for disk, text := range edit.fresh {
					p.mark(disk[0], disk[1], text)
				}
				for disk, want := range edit.want {
					harness.Equal(t, fmt.Sprint("the mark on ", disk, " after ", edit.name), p.markOn(disk[0], disk[1]), want)
				}
				if edit.unbroken != "" {
					harness.Equal(t, edit.unbroken+"'s boot after "+edit.name, boot(), before)
				}
				agree(edit.name, p.outcome())
			}
			way.down(p)
			harness.Equal(t, "the disks that stay", p.disks(),
				"store-0/pg 16MiB keep=true []\nstore-0/wal 4MiB keep=true []\nstore-1/pg 16MiB keep=true []\nstore-1/wal 4MiB keep=true []")
			way.up(p)
			harness.Equal(t, "the mark after a destroy", p.markOn("store-0", "wal"), "two 4MiB")
			way.down(p)
			p.OK("disk", "rm", "store-0/pg", "store-0/wal", "store-1/pg", "store-1/wal", "--yes")
			p.gone()
		})
	}
}
