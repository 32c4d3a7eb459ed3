package spec

import (
	"path/filepath"
	"testing"
)

func TestLifeRefusals(t *testing.T) {
	checkRefusals(t, []refusal{
		{"workspaces: {a: {image: x}, b: {image: x, renamed_from: a}}", "unclear which gets its disks"},
		{"workspaces: {a: {image: x, renamed_from: c}, b: {image: x, renamed_from: c}}", "or was renamed from it"},
		{one("renamed_from: ../x"), "not a valid name"},
		{one("disks: [{name: a, size: 1GiB}, {name: b, size: 1GiB, renamed_from: a}]"), "renamed_from"},
		{one("running: false, autostart: true"), "autostart"},
		{one("adopted: true"), "remove image"},
		{"workspaces: {w: {adopted: true, agent: {startup_script: date}}}", "add `enabled: true`"},
		{"workspaces: {w: {image: 'oci://ada:hunter2@registry.example/a:1'}}", "docker login"},
	})
}

func TestAnAdoptedWorkspaceTakesNoDefaults(t *testing.T) {
	w := mustParse(t, "defaults: {image: x, cpus: 8, agent: {env: {A: b}}}\nworkspaces: {w: {adopted: true}}").Workspaces[0]
	if w.Image != nil || w.CPUs != 0 || w.Memory != 0 || !w.Agent.Disabled || len(w.Agent.Env) > 0 {
		t.Errorf("got %+v", w)
	}
}

func TestAnEntryForACloneLeavesOutWhatCannotBeShared(t *testing.T) {
	path := writeFile(t, filepath.Join(t.TempDir(), "virtspace.yaml"), `workspaces:
    db:
        image: x
        count: 2
        renamed_from: old
        nics: [{ip: 10.0.0.2, mac: "52:54:00:00:00:01"}]
        agent: {env: {ip: kept}}
`)
	equal(t, EntryLike(path, "db", "twin"), "  twin:\n    image: x\n    nics: [{}]\n    agent: {env: {ip: kept}}\n")
	equal(t, EntryLike(path, "other", "twin"), "")
}
