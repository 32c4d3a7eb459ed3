//go:build e2e

package terraform

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/virtspace/virtspace/test/harness"
)

var engines = []string{"tofu", "terraform"}

func requirePrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not on PATH", name)
		}
	}
}

// project is one whose engines find the providers.
type project struct {
	*harness.Project
	t *testing.T
}

// newProject skips the test unless terraform-provider-libvirt can be had.
func newProject(t *testing.T, name, manifest string) project {
	t.Helper()
	requirePrograms(t, engines...)
	config := harness.EngineConfig(t, harness.ProviderMirror(t, "dmacvicar/libvirt"))
	p := project{harness.NewProject(t, name, manifest), t}
	// Collecting less garbage saves the engines and the libvirt provider a third of their time.
	p.Env = append(p.Env, "CHECKPOINT_DISABLE=1", "GOGC=400", "TF_CLI_CONFIG_FILE="+config)
	return p
}

func (p project) engine(engine, dir, verb string, args ...string) harness.Result {
	p.t.Helper()
	return harness.Finish(p.t, p.Program(engine, append([]string{"-chdir=" + dir, verb, "-no-color"}, args...)...))
}

// backend runs a command with --backend terraform.
func (p project) backend(args ...string) harness.Result {
	p.t.Helper()
	return p.Run(append(args, "--backend", "terraform")...)
}

// gone also looks at the pool that an export makes where the usual one is missing.
func (p project) gone() {
	p.t.Helper()
	// A destroy by hand leaves console logs to gc, and nothing else.
	if slices.ContainsFunc(p.Objects(), func(name string) bool { return strings.Contains(name, ".console.log") }) {
		p.OK("gc", "--yes").Lacks(p.t, "delete workspace", "delete network", "destroys")
	}
	p.Gone()
	pool := "virtspace-" + p.Name
	if _, err := os.Stat(filepath.Join(filepath.Dir(harness.PoolDir), pool)); err == nil || strings.Contains(harness.Virsh(p.t, "pool-list", "--all", "--name")+"\n", pool+"\n") {
		p.t.Fatalf("pool %s or its folder is left", pool)
	}
}

var (
	idsAndOwner = regexp.MustCompile(`(?s)<uuid>.*?</uuid>|<metadata>.*</metadata>`)
	controllers = regexp.MustCompile(`(?s)<controller [^>]*/>|<controller .*?</controller>`)
	// The provider cannot state a device's address, so libvirt gives each a port. Nor does it plug any in later.
	pciPlaces   = regexp.MustCompile(`(?s)\s*(?:<controller type='pci' index='\d+' model='pcie-(?:root-port|to-pci-bridge)'>.*?</controller>|<address type='pci' [^>]*/>)`)
	volumePaths = regexp.MustCompile(`(/var/lib/libvirt/images|/var/log)/[^/']+/vs(?:tf)?1\.(?:(?:[a-z0-9-]+\.)?_|[a-z0-9-]+\.([a-z0-9-]+)\.[0-9a-f]{12})\.`)
)

// definitions returns the XML of the project's domains, apart from ids, paths, owner and PCI slots.
func (p project) definitions() map[string][]string {
	p.t.Helper()
	all := map[string][]string{}
	for _, status := range p.List() {
		text := pciPlaces.ReplaceAllString(harness.Virsh(p.t, "dumpxml", "--inactive", "--security-info", status.Domain), "")
		// libvirt reorders them at a domain's first start.
		text = controllers.ReplaceAllString(text, "") + strings.Join(slices.Sorted(slices.Values(controllers.FindAllString(text, -1))), "\n")
		all[status.Name] = strings.Split(volumePaths.ReplaceAllString(idsAndOwner.ReplaceAllString(text, ""), "$1/POOL/$2."), "\n")
	}
	if len(all) == 0 {
		p.t.Fatal("the project has no domains")
	}
	network := strings.Split(idsAndOwner.ReplaceAllString(harness.Virsh(p.t, "net-dumpxml", "--inactive", "virtspace-"+p.Name), ""), "\n")
	slices.Sort(network) // an export lists entries by address
	all["(network)"] = network
	return all
}

// equalsNative brings the project up natively, once the export is gone, and compares.
func (p project) equalsNative(exported map[string][]string) {
	p.t.Helper()
	p.OK("up", "--no-start")
	if diff := cmp.Diff(p.definitions(), exported); diff != "" {
		p.t.Errorf("the XML differs (-native +exported):\n%s", diff)
	}
}
