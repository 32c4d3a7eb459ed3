//go:build e2e

package discovery

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virtspace/virtspace/isobuilder"
	"github.com/virtspace/virtspace/test/harness"
)

func inspect(t *testing.T, p *harness.Project, iso string) (report isobuilder.Report) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(p.OK("iso", "inspect", iso, "-o", "json").Stdout), &report))
	return report
}

// checkPatched has cmp list the bytes that differ.
func checkPatched(t *testing.T, p *harness.Project, in, out string) {
	t.Helper()
	report := inspect(t, p, out)
	if !report.Agent || report.Area == nil {
		t.Fatalf("%s lacks the agent script: %+v", out, report)
	}
	differences := harness.Exec(t, "cmp", "-l", in, out).Exits(t, 1).Lacks(t, "EOF").Stdout
	for line := range strings.Lines(differences) {
		if at, _ := strconv.ParseInt(strings.Fields(line)[0], 10, 64); at <= report.Area.Offset || at > report.Area.Offset+report.Area.Length {
			t.Fatalf("byte %d differs, outside %+v", at, *report.Area)
		}
	}
}

func TestAnISOFromAURLIsFetchedOnce(t *testing.T) {
	t.Parallel()
	// The comment in its last sector makes it unlike the other tests' ISO.
	iso, err := os.ReadFile(harness.Guest(t, "live"))
	harness.Must(t, err)
	copy(iso[len(iso)-16:], "from a URL")
	var downloads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			downloads.Add(1)
		}
		_, _ = bytes.NewReader(iso).WriteTo(w)
	}))
	defer server.Close()
	p := harness.NewProject(t, "fetched", `workspaces: {worker: {discovery_iso: "`+server.URL+`/images/full.iso?api_key=hunter2", count: 2, sha256: `+fmt.Sprintf("%x", sha256.Sum256(iso))+`}}`)
	p.OK("up", "--no-start").Lacks(t, "hunter2")
	p.OK("up", "--no-start")
	harness.Equal(t, "downloads", downloads.Load(), 1)
	checkPatched(t, p, p.WriteFile("served.iso", string(iso)), cdromOf(t, "fetched.worker-1").Source.File.File)
	harness.Exec(t, "virsh", "dumpxml", "fetched.worker-0").OK(t, ">2</vcpu>", ">8388608</memory>", "<on_reboot>restart<").Lacks(t, "hunter2")
	if workers := p.List(); workers["worker-0"].IP == "" || workers["worker-0"].IP == workers["worker-1"].IP {
		t.Errorf("want an address for each: %+v", workers)
	}
}

func TestAnISOWithoutAnEmbedAreaIsRefused(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "no-area", "workspaces: {worker: {discovery_iso: ./plain.iso}}")
	plainISO(t, p)
	p.Run("up").Exits(t, 1, "plain.iso", "embed area", "enabled: false")
	p.Gone()
}

func TestALargeISOTakesLittleMemory(t *testing.T) {
	harness.Long(t, "it copies 1.2 GB several times")
	t.Parallel()
	p := harness.NewProject(t, "large", "workspaces: {worker: {discovery_iso: ./large.iso}}")
	in, out := filepath.Join(p.Dir, "large.iso"), filepath.Join(p.Dir, "out.iso")
	harness.Exec(t, "cp", harness.Guest(t, "live"), in).OK(t)
	harness.Must(t, os.Truncate(in, 1200<<20))
	for _, args := range [][]string{{"iso", "discovery", in, "-o", out}, {"up", "--no-start"}} {
		p.Within(100e6, args...).OK(t)
	}
	checkPatched(t, p, in, out)
	harness.Exec(t, "cmp", out, cdromOf(t, "large.worker").Source.File.File).OK(t)
}

func TestCoreOSInstallersOwnISOs(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob(filepath.Join(harness.Root(), "..", "shared", "fixtures", "coreos-iso", "*.iso.xz"))
	if len(fixtures) == 0 {
		t.Skip("coreos-installer's fixtures/iso are not in ../shared/fixtures/coreos-iso beside the project")
	}
	p := harness.NewProject(t, "fixtures", "")
	for _, fixture := range fixtures {
		in := p.WriteFile("in.iso", harness.Exec(t, "xz", "-dc", fixture).OK(t).Stdout)
		harness.Equal(t, "the agent script in "+fixture, inspect(t, p, in).Agent, false)
		once, twice := filepath.Join(p.Dir, "once.iso"), filepath.Join(p.Dir, "twice.iso")
		p.OK("iso", "discovery", in, "-o", once)
		p.OK("iso", "discovery", once, "-o", twice)
		checkPatched(t, p, in, once)
		harness.Equal(t, "patching again", digest(t, twice), digest(t, once))
	}
}
