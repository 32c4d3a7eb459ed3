package isobuilder

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const areaSize = 256 << 10

// discoveryConfig has spacing and escapes that no JSON encoder would keep.
const discoveryConfig = "{ \"ignition\":{\"version\":\"3.1.0\",\"config\":{\"merge\":[{\"source\":\"https://host.test/?key=SECRET\"}]}},\r\n" +
	`"passwd":{"users":[{"name":"cor\u0065","passwordHash":"SECRET","sshAuthorizedKeys":["SECRET"]}]},` +
	`"storage":{"files":[{"path":"/root/.docker/config.json","contents":{"source":"data:,SECRET"}}]},` +
	`"systemd":{"units":[{"name":"agent.service","contents":"[Service]\nEnvironment=TOKEN=SECRET"}]} }`

// files maps a path to its content.
type files = map[string][]byte

// noise returns bytes that do not compress.
func noise(length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want an error with %q", err, phrase)
		}
	}
}

// tool returns the output of a program, and skips the test if that is missing.
func tool(t testing.TB, input []byte, name string, args ...string) []byte {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil {
		t.Skipf("%s is not installed", name)
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), name, args...)
	command.Stdin, command.Stderr = bytes.NewReader(input), &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, &stderr)
	}
	return output
}

func writeTree(t testing.TB, tree files) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range tree {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return dir
}

func readTree(t *testing.T, dir string) files {
	t.Helper()
	tree := files{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// An ISO without Rock Ridge has no permissions to restore.
		if entry.IsDir() || entry.Type().IsRegular() {
			err = os.Chmod(filepath.Join(dir, name), 0o700)
		}
		if err == nil && entry.Type().IsRegular() {
			tree[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	}))
	return tree
}

func wantFiles(t *testing.T, got, want files) {
	t.Helper()
	if !maps.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("got files %q, want %q, or their content differs", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
}

// makeISO has Rock Ridge names unless an option turns them off.
func makeISO(t testing.TB, tree files, options ...string) []byte {
	t.Helper()
	return tool(t, nil, "xorriso", slices.Concat([]string{"-as", "mkisofs", "-no-pad", "-V", "live"}, options, []string{writeTree(t, tree)})...)
}

// extractISO fails on any warning from xorriso.
func extractISO(t *testing.T, iso []byte) files {
	t.Helper()
	dir := writeTree(t, files{"iso": iso})
	out := filepath.Join(dir, "out")
	tool(t, nil, "xorriso", "-return_with", "WARNING", "32", "-osirrox", "on:auto_chmod_on", "-indev", filepath.Join(dir, "iso"), "-extract", "/", out)
	return readTree(t, out)
}

// extractCPIO makes no missing folder, and neither does Linux.
func extractCPIO(t *testing.T, archives ...[]byte) files {
	t.Helper()
	dir := t.TempDir()
	for _, archive := range archives {
		tool(t, archive, "cpio", "--extract", "--unconditional", "--format=newc", "--directory="+dir)
	}
	return readTree(t, dir)
}

func newcRecord(name string, mode int, content []byte) []byte {
	align := func(data []byte) []byte { return append(data, make([]byte, padding(len(data)))...) }
	header := fmt.Appendf(nil, "070701%08X%08X%016X%08X%08X%08X%032X%08X%08X%s\x00", 1, mode, 0, 1, 0, len(content), 0, len(name)+1, 0, name)
	return align(append(align(header), content...))
}

func newcFile(name string, content []byte) []byte { return newcRecord(name, 0o100600, content) }

func newc(records ...[]byte) []byte {
	return append(slices.Concat(records...), newcRecord("TRAILER!!!", 0, nil)...)
}

func configArchive() []byte { return newc(newcFile("config.ign", []byte(discoveryConfig))) }

func gzipped(t testing.TB, data []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	must(t, writeAndClose(gzip.NewWriter(&packed), data))
	return packed.Bytes()
}

func xzipped(t testing.TB, data []byte, options ...string) []byte {
	t.Helper()
	return tool(t, data, "xz", append([]string{"--check=crc32", "-0"}, options...)...)
}

func zeroPadded(content []byte, size int) []byte {
	return slices.Concat(content, make([]byte, size-len(content)))
}

func liveISO(t testing.TB, area []byte) []byte {
	t.Helper()
	return makeISO(t, files{defaultAreaFile: area, "images/rootfs.img": noise(5000)})
}

func discover(iso []byte) (*Patched, error) { return Discovery(bytes.NewReader(iso), int64(len(iso))) }

func inspect(t *testing.T, iso []byte) *Report {
	t.Helper()
	report, err := Inspect(bytes.NewReader(iso), int64(len(iso)))
	must(t, err)
	return report
}

func readAll(t *testing.T, patched *Patched) []byte {
	t.Helper()
	content := make([]byte, patched.Size())
	_, err := io.ReadFull(io.NewSectionReader(patched, 0, patched.Size()), content)
	must(t, err)
	return content
}
