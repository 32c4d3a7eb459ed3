//go:build e2e

package boot

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

func TestRenderedXMLPassesLibvirtsSchema(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "rendered", `
network:
  mode: route
  dns: {forwarders: [192.0.2.53], records: [{name: "*.apps", ip: 10.98.0.5}, {name: api, ip: 10.98.0.6}]}
workspaces:
  fast: {image: debian-12, accel: kvm, disks: [{name: data, size: 1GiB}], tpm: true, secure_boot: true, agent: {env: {TOKEN: hunter2}}}
  slow: {image: debian-12, accel: tcg, arch: arm64}
  coreos: {image: ./coreos.qcow2, ignition: '{"ignition": {"version": "3.2.0"}}'}
  worker: {discovery_iso: ./cluster.iso}
`)
	all := p.OK("render").Lacks(t, "hunter2").Stdout
	for element, schema := range map[string]string{"domain": "domain", "network": "network", "volume": "storagevol"} {
		documents := regexp.MustCompile(`(?ms)^<`+element+`[ >].*?^</`+element+`>`).FindAllString(all, -1)
		harness.Equal(t, element+"s", len(documents), map[string]int{"domain": 4, "network": 1, "volume": 5}[element])
		for _, document := range documents {
			harness.Exec(t, "virt-xml-validate", p.WriteFile("document.xml", document), schema).OK(t)
		}
	}
	p.OK("render", "fast").OK(t, `<domain type="kvm">`, `mode="host-passthrough"`, `machine="q35"`, "ds=nocloud;dsmode=net", "<rng ", "<log file=")
	p.OK("render", "slow").OK(t, `<domain type="qemu">`).Lacks(t, "host-passthrough")
	p.Gone()
}

func TestTheSeedOnTheHostIsReadByXorriso(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "seeded", "network: {mode: isolated}\nworkspaces: {dev: {"+blank+", accel: tcg, user_data: ./user-data}}")
	blankImage(t, p)
	p.WriteFile("user-data", usersCloudConfig)
	p.OK("up", "--no-start").Lacks(t, "warning")
	seeds, _ := filepath.Glob(harness.PoolDir + "/*.seeded.*seed*")
	harness.Equal(t, "seeds", len(seeds), 1)
	files := filepath.Join(p.Dir, "files")
	harness.Exec(t, "xorriso", "-osirrox", "on", "-indev", seeds[0], "-extract", "/", files).OK(t, "'cidata'")
	harness.Equal(t, "user-data", harness.Exec(t, "cat", files+"/user-data").Stdout, usersCloudConfig)
	harness.Exec(t, "cat", files+"/vendor-data", files+"/meta-data").OK(t, "#cloud-boothook", "instance-id")

	harness.Equal(t, "the console's log before any start", p.OK("logs", "--console").Stdout, "")
	p.Run("ping").Exits(t, 1, "virtspace start dev")
}

func TestTwoFoldersOfOneNameDoNotShareAProject(t *testing.T) {
	t.Parallel()
	p := harness.NewProject(t, "my-app", "")
	blankImage(t, p)
	const manifest = "workspaces: {dev: {image: ../../blank.qcow2, memory: 64MiB}}"
	ours, theirs := p.WriteFile("ours/My App/virtspace.yaml", manifest), p.WriteFile("theirs/My App/virtspace.yaml", manifest)
	p.OK("-f", ours, "up", "--no-start")
	made := p.Objects()
	for _, args := range [][]string{{"up", "--no-start"}, {"down", "--yes"}, {"start", "dev"}, {"logs", "dev", "--console"}} {
		p.Run(append([]string{"-f", theirs}, args...)...).Exits(t, 1, "another folder", "ours/My App", "--project my-app")
	}
	harness.Equal(t, "objects", strings.Join(p.Objects(), " "), strings.Join(made, " "))
	p.OK("-f", theirs, "--project", "my-app", "ls").OK(t, "dev")

	harness.Must(t, os.Remove(ours))
	down := p.Command("down", "--yes")
	down.Dir = filepath.Dir(ours)
	harness.Finish(t, down).OK(t)
	p.Gone()
}

func TestUploadingALargeImageTakesLittleMemory(t *testing.T) {
	harness.Long(t, "it copies 2 GiB")
	t.Parallel()
	p := harness.NewProject(t, "large", "workspaces: {dev: {image: ./large.raw, memory: 64MiB}}")
	const size = 2 << 30
	image, err := os.Create(filepath.Join(p.Dir, "large.raw"))
	harness.Must(t, err)
	defer image.Close()
	// No stretch of it is empty enough to be skipped.
	block := bytes.Repeat([]byte{0x55, 0xaa}, 1<<19)
	for range size / len(block) {
		_, err := image.Write(block)
		harness.Must(t, err)
	}
	p.Within(100e6, "up", "--no-start").OK(t, "of 2GiB")
	// Other tests have raw bases in the pool too.
	base := harness.Sh(t, `qemu-img info "$1"/vs1.large.dev.*.root.qcow2 | sed -n 's/^backing file: //p'`, harness.PoolDir)
	harness.Exec(t, "cmp", image.Name(), base).OK(t)
}
