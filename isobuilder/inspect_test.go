package isobuilder

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func wantNoSecret(t *testing.T, report *Report) {
	t.Helper()
	encoded, err := json.Marshal(report)
	must(t, err)
	if text := report.String() + string(encoded); strings.Contains(text, "SECRET") {
		t.Errorf("a secret shows:\n%s", text)
	}
}

func TestInspectDiscoveryISO(t *testing.T) {
	content := gzipped(t, newc(
		newcFile("config.ign", []byte("replaced by the next")),
		newcFile("config.ign", []byte(discoveryConfig)),
		newcFile("broken\x1b[2J.ign", []byte(`{"ignition": SECRET`)),
		newcFile("wifi.nmconnection", []byte("psk=SECRET")),
		newcRecord("link", 0o120777, []byte("SECRET")),
	))
	iso := liveISO(t, zeroPadded(content, areaSize))
	report := inspect(t, iso)
	want := &Report{
		Label: "live", Size: int64(len(iso)), Kind: "discovery",
		Area:    &ReportArea{defaultAreaFile, int64(bytes.Index(iso, content)), areaSize, int64(len(content)), "gzip"},
		Members: []ReportFile{{"config.ign", int64(len(discoveryConfig))}, {"broken\x1b[2J.ign", 19}, {"wifi.nmconnection", 10}},
		Configs: []ReportConfig{
			{Member: "config.ign", Version: "3.1.0", Users: []string{"core"}, Files: []string{"/root/.docker/config.json"}, Units: []string{"agent.service"}},
			{Member: "broken\x1b[2J.ign", Problem: "not a valid Ignition config"},
		},
	}
	if diff := cmp.Diff(want, report); diff != "" {
		t.Error(diff)
	}
	wantNoSecret(t, report)
	for _, line := range []string{"agent        no\n", `config       broken\x1b[2J.ign` + "\n", "  units      agent.service\n", "of 262144 bytes used (gzip)\n"} {
		if !strings.Contains(report.String(), line) {
			t.Errorf("no %q in:\n%s", line, report)
		}
	}
}

func TestInspectSeed(t *testing.T) {
	secret := []byte("password: SECRET\n")
	for _, noAgent := range []bool{false, true} {
		seed := Seed{InstanceID: `id "1"`, Hostname: "db", AuthorizedKeys: []string{"SECRET"}, UserData: secret, NetworkConfig: secret, NoAgent: noAgent}
		report := inspect(t, seedISO(t, seed))
		if report.Kind != "seed" || report.Agent == noAgent || report.InstanceID != seed.InstanceID || report.Hostname != "db" || len(report.Files) != 4 {
			t.Errorf("got %+v", report)
		}
		wantNoSecret(t, report)
	}
}

func TestInspectOtherToolsSeeds(t *testing.T) {
	t.Parallel()
	for _, metaData := range []string{
		"\ufeffinstance-id: a # SECRET\r\nlocal-hostname: 'b'\r\npassword: SECRET\r\n",
		`{"instance-id":"a","password":"SECRET","local-hostname":"b"}`,
		"{local-hostname: b,password: SECRET, instance-id: a}",
	} {
		report := inspect(t, makeISO(t, files{"meta-data": []byte(metaData)}, "-V", "CIDATA"))
		if report.Kind != "seed" || report.InstanceID != "a" || report.Hostname != "b" || report.Agent {
			t.Errorf("%q: got %+v", metaData, report)
		}
		wantNoSecret(t, report)
	}
}

func TestInspectToolsAndOtherISOs(t *testing.T) {
	tools, err := Tools(files{"amd64": []byte("agent")})
	must(t, err)
	if got, want := inspect(t, tools).String(), "label        vs-tools\nsize         131072 bytes\nkind         tools\nfiles        agent-amd64 (5 bytes)\n"; got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	if report := inspect(t, makeISO(t, files{"a": {1}})); report.Kind != "other" || report.Area != nil {
		t.Errorf("got %+v", report)
	}
}
