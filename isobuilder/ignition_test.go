package isobuilder

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	ignition "github.com/coreos/ignition/v2/config"
	"github.com/coreos/ignition/v2/config/v3_0"
	"github.com/coreos/ignition/v2/config/v3_5"
	"github.com/coreos/ignition/v2/config/v3_5/types"
	"golang.org/x/text/encoding/unicode"

	"github.com/virtspace/virtspace/internal/agent/script"
)

// parseIgnition fails on warnings too.
func parseIgnition(t *testing.T, text []byte) types.Config {
	t.Helper()
	config, report, err := v3_5.ParseCompatibleVersion(text)
	if err != nil || len(report.Entries) > 0 {
		t.Fatalf("%v\n%s\n%.300s", err, report, text)
	}
	return config
}

func decodeSource(t *testing.T, source *string) []byte {
	t.Helper()
	content, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(*source, "data:;base64,"))
	must(t, err)
	return content
}

func filesOf(t *testing.T, config types.Config) files {
	t.Helper()
	tree := files{}
	for _, file := range config.Storage.Files {
		tree[file.Path] = decodeSource(t, file.Contents.Source)
	}
	return tree
}

func wantAgentUnit(t *testing.T, config types.Config, scriptPath string) {
	t.Helper()
	if !slices.ContainsFunc(config.Systemd.Units, func(unit types.Unit) bool {
		return unit.Name == installUnit && *unit.Enabled && strings.Contains(*unit.Contents, scriptPath+"\n")
	}) {
		t.Errorf("no enabled unit runs %s", scriptPath)
	}
}

func TestFragmentMergesBeneathADiscoveryConfig(t *testing.T) {
	if _, report, err := v3_0.Parse(fragment()); err != nil || len(report.Entries) > 0 {
		t.Fatalf("the oldest Ignition refuses it: %v\n%s", err, report)
	}
	ours := parseIgnition(t, fragment())
	wantFiles(t, filesOf(t, ours), files{liveScriptPath: []byte(script.Text())})
	if mode := *ours.Storage.Files[0].Mode; mode != 0o755 {
		t.Errorf("the script has mode %o", mode)
	}
	merged := v3_5.Merge(ours, parseIgnition(t, []byte(discoveryConfig)))
	wantAgentUnit(t, merged, liveScriptPath)
	if len(merged.Systemd.Units) != 2 || len(merged.Storage.Files) != 2 {
		t.Error("one config hides part of the other")
	}
}

func TestIgnitionWithTheAgent(t *testing.T) {
	const hostname = "a\"\\b\n,%41"
	text, err := Ignition(nil, hostname, "", []string{"key"}, true)
	must(t, err)
	config := parseIgnition(t, text)
	wantFiles(t, filesOf(t, config), files{"/etc/hostname": []byte(hostname + "\n"), diskScriptPath: []byte(script.Text())})
	wantAgentUnit(t, config, diskScriptPath)
	if len(config.Passwd.Users) > 0 {
		t.Errorf("got users %+v, though the agent manages the keys", config.Passwd.Users)
	}
}

func TestIgnitionWithoutTheAgent(t *testing.T) {
	text, err := Ignition(nil, "", "dev.ops", []string{"a\r\n", "a", "", `b "c"`}, false)
	must(t, err)
	config := parseIgnition(t, text)
	wantFiles(t, filesOf(t, config), files{"/etc/sudoers.d/virtspace": []byte("\"dev.ops\" ALL=(ALL) NOPASSWD:ALL\n")})
	users := config.Passwd.Users
	if len(config.Systemd.Units) > 0 || len(users) != 1 || users[0].Name != "dev.ops" || !slices.Equal(users[0].SSHAuthorizedKeys, []types.SSHAuthorizedKey{"a", `b "c"`}) {
		t.Errorf("got %s", text)
	}
	_, err = Ignition(nil, "", "dev\nALL", nil, false)
	wantError(t, err, "not a user name")
}

func TestIgnitionMergesTheUsersConfigUntouched(t *testing.T) {
	for _, version := range []string{"3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0"} {
		clean := "{ \"ignition\": {\"version\": \"" + version + "\"} }\r\n"
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		must(t, err)
		for _, saved := range []string{clean, "\ufeff" + clean, utf16} {
			text, err := Ignition([]byte(saved), "db", "dev", nil, true)
			must(t, err)
			if _, report, err := ignition.Parse(text); err != nil || len(report.Entries) > 0 || !strings.Contains(string(text), `"version":"`+version+`"`) {
				t.Fatalf("%s: %v\n%s", version, err, report)
			}
			if merge := parseIgnition(t, text).Ignition.Config.Merge; len(merge) != 1 || string(decodeSource(t, merge[0].Source)) != clean {
				t.Errorf("%q was not merged as it is", saved)
			}
		}
	}
}

func TestBadIgnitionConfigs(t *testing.T) {
	const start = `{"ignition": {"version": "3.4.0"}, `
	for config, want := range map[string]string{
		"variant: fcos\npassword: SECRET\n":  "butane",
		`{"ignition": {"version": "2.2.0"}}`: "spec version 2.2.0",
		`{"ignition": {"version": "9.0.0"}}`: "spec version 9.0.0",
		`{"a": "SECRET"}`:                    "no valid version",
		start + "\n\"a\": \"SECRET\",}":      "line 2",

		start + `"storage": {"files": [{"path": "relative"}]}}`:                                            "$.storage.files.0.path",
		start + `"storage": {"files": [{"path": "/a", "mode": "SECRET"}]}}`:                                "invalid",
		start + `"storage": {"files": [{"path": "/a", "contents": {"source": "data:;base64,SECRET!"}}]}}`:  "$.storage.files.0.contents.source",
		start + `"storage": {"files": [{"path": "/a", "contents": {"source": "http://a:SECRET@b/%zz"}}]}}`: "$.storage.files.0.contents.source",
		start + `"storage": {"files": [{"path": "/a", "contents": {"source": "data:SECRET"}}]}}`:           "$.storage.files.0.contents.source",
		start + `"systemd": {"units": [{"name": "a.service", "contents": "[Service] SECRET\nA=b"}]}}`:      "$.systemd.units.0.contents",
	} {
		_, err := Ignition([]byte(config), "db", "", nil, true)
		if wantError(t, err, want); err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("a secret shows: %v", err)
		}
	}
}
