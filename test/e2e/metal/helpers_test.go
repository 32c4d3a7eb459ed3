//go:build e2e

// Package metal tests blank nodes, network boot and BMCs, with clients that others have written. A host has one `serve`, so most tests have a lab of their own.
package metal

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
	"github.com/virtspace/virtspace/workspace"
)

// python is Debian's own, which has its packages.
const python = "/usr/bin/python3"

func startServe(t *testing.T, p *harness.Project, flags ...string) *exec.Cmd {
	t.Helper()
	command := p.Command(append([]string{"serve"}, flags...)...)
	_, err := harness.Background(t, command).ReadString('\n')
	harness.Must(t, err)
	return command
}

// bmc is one machine's, as its user finds it.
type bmc struct {
	t                       *testing.T
	url, user, password, ca string
}

func bmcOf(t *testing.T, p *harness.Project, name string) bmc {
	t.Helper()
	var info workspace.Info
	harness.Must(t, json.Unmarshal([]byte(p.OK("info", name, "--credentials", "-o", "json").Stdout), &info))
	return bmc{t, info.BMC.URL, info.BMC.Username, info.BMC.Password, p.WriteFile("ca.pem", p.OK("inventory", "--format", "bmc-ca").Stdout)}
}

func (b bmc) script(name string, args ...string) harness.Result {
	b.t.Helper()
	command := exec.Command(python, append([]string{filepath.Join(harness.Root(), "test/e2e/metal/testdata", name)}, args...)...)
	command.Env = []string{"BMC_URL=" + b.url, "BMC_USER=" + b.user, "BMC_PASSWORD=" + b.password, "BMC_CA=" + b.ca}
	return harness.Finish(b.t, command)
}

// sushy takes the steps, and returns what the BMC says afterwards.
func (b bmc) sushy(steps ...string) string {
	b.t.Helper()
	return strings.TrimSpace(b.script("drive.py", steps...).OK(b.t).Stdout)
}

// curl prints the body, and then the status. below is a path under the system's.
func (b bmc) curl(below string, args ...string) harness.Result {
	b.t.Helper()
	return harness.Exec(b.t, "curl", append([]string{"--silent", "--show-error", "--globoff", "--cacert", b.ca, "--user", b.user + ":" + b.password,
		"--write-out", " status %{http_code}", b.url + below}, args...)...).OK(b.t)
}

// files serves a folder over HTTP until the test ends, and notes what is asked for.
type files struct {
	url   string
	mu    sync.Mutex
	asked []string
}

func serveFiles(t *testing.T, address, dir string) *files {
	t.Helper()
	var listener net.Listener
	harness.Eventually(t, address+" is usable, as an IPv6 one is a moment after a guest joins its bridge", func() bool {
		listener, _ = net.Listen("tcp", address)
		return listener != nil
	})
	f := &files{url: "http://" + listener.Addr().String()}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.asked = append(f.asked, r.URL.RequestURI())
		f.mu.Unlock()
		if target := r.URL.Query().Get("redirect"); target != "" {
			http.Redirect(w, r, target, http.StatusFound)
			return
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return f
}

func (f *files) requests() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(f.asked, " ")
}

// markerISO says BOOTED-MEDIA on the serial console. It then reboots the machine from within, or waits for ever.
func markerISO(t *testing.T, p *harness.Project, name string, reboots bool) {
	t.Helper()
	// The reboot drops what the serial port has yet to send, which is up to 16 bytes.
	config := "serial 0\nconsole 0\nsay BOOTED-MEDIA" + strings.Repeat(".", 32) + "\ndefault reboot.c32\n" + map[bool]string{false: "prompt 1\ntimeout 0\n"}[reboots]
	folder := filepath.Dir(harness.Write(t, filepath.Join(t.TempDir(), "isolinux.cfg"), config))
	harness.Sh(t, `cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 /usr/lib/syslinux/modules/bios/libcom32.c32 /usr/lib/syslinux/modules/bios/reboot.c32 "$1"
		xorriso -as mkisofs -quiet -o "$2" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table "$1"`, folder, filepath.Join(p.Dir, name))
}

func awaitConsole(t *testing.T, p *harness.Project, name, text string, times int) {
	t.Helper()
	var console string
	defer func() {
		if t.Failed() {
			t.Logf("it ends with %q", console[max(0, len(console)-1000):])
		}
	}()
	harness.Eventually(t, name+"'s console has "+text, func() bool {
		console = p.OK("logs", "--console", name).Stdout
		return strings.Count(console, text) >= times
	})
}

// outsideFile is one that the project may not hold.
func outsideFile(t *testing.T, name, what string) string {
	t.Helper()
	path := filepath.Join(harness.Root(), "..", "shared", "fixtures", name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("%s is not in ../shared/fixtures/%s beside the project", what, name)
	}
	return path
}

func mediaOf(p *harness.Project) int { return strings.Count(strings.Join(p.Objects(), " "), ".media.") }
