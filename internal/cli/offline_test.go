package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// offline moves to an empty folder, with no settings and no daemon to reach.
func offline(t *testing.T) {
	t.Helper()
	home := t.TempDir()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "VIRTSPACE_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("VIRTSPACE_URI", "qemu:///system?socket="+filepath.Join(home, "absent"))
	folder := filepath.Join(home, "My Lab")
	if err := os.Mkdir(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Chdir(folder)
}

// invoke returns stdout. The command must end with that status, and print all of texts on either stream.
func invoke(t *testing.T, args string, status int, texts ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := newApp(strings.NewReader(""), &stdout, &stderr).run(t.Context(), strings.Fields(args))
	output := stdout.String() + stderr.String()
	if got != status {
		t.Fatalf("virtspace %s: status %d, want %d\n%s", args, got, status, output)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("virtspace %s: want %q in\n%s", args, text, output)
		}
	}
	return stdout.String()
}

func saveManifest(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestInitWritesAValidManifestOnce(t *testing.T) {
	offline(t)
	invoke(t, "validate", 1, "virtspace init")
	invoke(t, "init --project Not_Valid", 1, "project name")
	invoke(t, `init --image ./it's"#odd".qcow2`, 0)
	invoke(t, "init --project other", 1, "exists already")
	invoke(t, "validate", 0, "project my-lab, 1 workspace\n")
	invoke(t, "render", 0, "<name>my-lab.dev</name>", `<domain type="kvm">`, "it&#39;s&#34;#odd&#34;.qcow2")
}

func TestWhereTheProjectsNameComesFrom(t *testing.T) {
	offline(t)
	saveManifest(t, "virtspace.yml", "workspaces: {dev: {image: debian-12}}")
	invoke(t, "validate", 0, "project my-lab,")
	saveManifest(t, "virtspace.yaml", "name: written\nworkspaces: {dev: {image: debian-12}}")
	invoke(t, "validate", 0, "project written,")
	t.Setenv("VIRTSPACE_PROJECT", "variable")
	invoke(t, "validate", 0, "project variable,")
	invoke(t, "validate --project flag", 0, "project flag,")
}

func TestValidateReportsEveryMistake(t *testing.T) {
	offline(t)
	saveManifest(t, "virtspace.yaml", "workspaces:\n  dev:\n    image: debian-12\n    memroy: 1GiB\n    disk: 20\n")
	invoke(t, "validate", 1, "2 problems", "virtspace.yaml:4:5", "memory", "20GiB")
	var report validation
	if err := json.Unmarshal([]byte(invoke(t, "validate -o json", 1)), &report); err != nil || report.Valid || len(report.Errors) != 2 {
		t.Errorf("got %+v, %v", report, err)
	}
}

func TestCommandsThatNeedNoHost(t *testing.T) {
	offline(t)
	saveManifest(t, "virtspace.yaml", `
network: {use: default}
workspaces:
  web: {image: debian-12, count: 2, accel: tcg, user_data: "#cloud-config\npassword: hunter2\n"}
  node: {image: ./coreos.qcow2, ignition: '{"ignition": {"version": "3.2.0"}}'}
  worker: {discovery_iso: {pool: isos, volume: cluster.iso}}
`)
	if text := invoke(t, "render web-1 --only domain", 0, `<domain type="qemu">`); strings.Count(text, "<domain ") != 1 || strings.Contains(text, "<volume") {
		t.Errorf("want one domain, got %s", text)
	}
	invoke(t, "render", 0, "my-lab.worker")
	invoke(t, "render absent", 1, "absent")
	invoke(t, "render --only pool", 1, "network, volume or domain")
	invoke(t, "schema", 0, `"$schema"`)
	invoke(t, "completion bash", 0, "__start_virtspace")
	invoke(t, "__complete logs w", 0, "web-1\n")
	invoke(t, "ls -o yaml", 1, "text or json")
	invoke(t, "ls", 1, "cannot connect")

	invoke(t, "iso seed web -o seed.iso", 1, "such as web-0")
	invoke(t, "iso seed worker -o seed.iso", 1, "has no seed")
	invoke(t, "iso seed web-0 -o absent/seed.iso", 1, "cannot write absent/seed.iso")
	invoke(t, "iso seed web-0 -o seed.iso", 0)
	if text := invoke(t, "iso inspect seed.iso", 0, "cidata", "web-0", "user-data"); strings.Contains(text, "hunter2") {
		t.Errorf("a secret is in %s", text)
	}
	invoke(t, "iso seed node -o node.ign", 0)
	invoke(t, "iso inspect node.ign", 1, "node.ign")
	invoke(t, "iso discovery seed.iso -o ./seed.iso", 1, "is the input")
	invoke(t, "iso discovery seed.iso -o out.iso", 1, "embed area")
	if files, _ := filepath.Glob("*"); strings.Join(files, " ") != "node.ign seed.iso virtspace.yaml" {
		t.Errorf("the folder has %v", files)
	}
}

func TestTheExamplesAreValid(t *testing.T) {
	examples, _ := filepath.Abs("../../examples")
	manifests, _ := filepath.Glob(filepath.Join(examples, "*", manifestName))
	if len(manifests) == 0 {
		t.Fatalf("no manifest in %s", examples)
	}
	offline(t)
	for _, manifest := range manifests {
		t.Setenv("VIRTSPACE_FILE", manifest)
		invoke(t, "validate", 0)
		invoke(t, "render", 0, "<domain ")
	}
}
