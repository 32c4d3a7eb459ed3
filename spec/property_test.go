package spec

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line still wins.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Whichever way a value reaches a workspace and the file is saved, it arrives intact.
func TestPropertyValuesSurvive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Filter(func(s string) bool { return !strings.Contains(s, "\x00") }).Draw(t, "text")
		memory := Size(rapid.IntRange(32, 16<<20).Draw(t, "MiB")) << 20
		disk := Size(rapid.IntRange(1, 100_000).Draw(t, "GB")) * 1024e6
		count := rapid.IntRange(0, 30).Draw(t, "count")
		keys := fmt.Sprintf("{image: a, memory: %s, disk: %s, agent: {env: {V: %+q}}}", memory, disk, text)
		manifest := fmt.Sprintf(rapid.SampledFrom([]string{
			"defaults: %s\nworkspaces:\n  w: {count: %d, agent: {env: {W: b}}}\n",
			"x-a: &a %s\nworkspaces:\n  w: {<<: *a, count: %d}\n",
			"workspaces:\n  w:\n    <<: %s\n    count: %d\n",
		}).Draw(t, "route"), keys, count)
		form := rapid.SampledFrom([]string{"BOM", "CRLF", "UTF-16LE", "UTF-16BE"}).Draw(t, "form")

		got, err := Parse([]byte(savedAs(manifest)[form]), inline)
		if err != nil {
			t.Fatal(err)
		}
		if w := got.Workspaces[0]; w.Agent.Env["V"].Text != text || w.Memory != memory || w.Disk != disk || len(w.Hosts) != count {
			t.Fatalf("got %+v from\n%s", w, manifest)
		}
	})
}

func TestPropertyAnyFolderNamesAProject(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if err := CheckProjectName(NameFromFolder(rapid.String().Draw(t, "folder"))); err != nil {
			t.Fatal(err)
		}
	})
}

func TestPropertyDependencyCycles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 5
		var reaches [size][size]bool
		text := "defaults: {image: a}\nworkspaces:\n"
		for from := range size {
			text += fmt.Sprintf("  w%d: {depends_on: [", from)
			for _, to := range rapid.SliceOfN(rapid.IntRange(0, size-1), 0, 2).Draw(t, "links") {
				reaches[from][to] = true
				text += fmt.Sprintf("w%d,", to)
			}
			text += "]}\n"
		}
		cyclic := false
		for via := range size {
			for from := range size {
				for to := range size {
					reaches[from][to] = reaches[from][to] || reaches[from][via] && reaches[via][to]
				}
				cyclic = cyclic || reaches[from][from]
			}
		}
		if _, err := Parse([]byte(text), inline); (err != nil) != cyclic {
			t.Fatalf("cyclic: %t, error: %v", cyclic, err)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f, "virtspace.yaml"))
	f.Add(one("count: 2, nics: [{}, {bridge: b}]"))
	f.Add("x-a: &a {image: a}\ndefaults: *a\nworkspaces: {w: {<<: *a, hosts: [[10.0.0.5, ~, a]]}}")
	f.Fuzz(func(t *testing.T, text string) {
		manifest, err := Parse([]byte(text), inline)
		if err != nil {
			errs, _ := errors.AsType[Errors](err)
			if len(errs) == 0 || strings.Count(err.Error(), "\n") != len(errs)-1 {
				t.Fatalf("not a line per mistake: %q", err)
			}
			return
		}
		seen := map[string]bool{}
		for _, w := range manifest.Workspaces {
			if (w.Image == nil) == (w.DiscoveryISO == nil) || len(w.NICs) == 0 || w.CPUs == 0 || w.Memory == 0 || w.Agent.Timeout <= 0 {
				t.Fatalf("incomplete workspace %+v", w)
			}
			for _, host := range w.Hosts {
				if CheckName(host.Name) != nil || seen[host.Name] {
					t.Fatalf("bad or repeated machine %q", host.Name)
				}
				seen[host.Name] = true
			}
		}
	})
}

func FuzzHostsCSV(f *testing.F) {
	f.Add(sample(f, "hosts.csv"))
	f.Add(csvOf("Title\n;\nMAC;Host;IP;x\n", "$MAC;\"$NAME\";$ip;\"a\nb\"\r\n"))
	f.Add(csvOf("", "$ip\t$mac\t$name\n"))
	f.Fuzz(func(t *testing.T, text string) {
		hosts, _ := parseHostsCSV([]byte(text))
		line := 0
		for _, host := range hosts {
			if name := host.cells[nameColumn]; name == "" || !utf8.ValidString(name) || host.line <= line {
				t.Fatalf("bad row %+v after line %d", host, line)
			}
			line = host.line
		}
	})
}

func FuzzUserData(f *testing.F) {
	f.Add(sample(f, "cloud-config.yaml"))
	f.Add(multipartOf("\n#cloud-config-archive\n- 'a: b'", base64Part("text/jinja2", "## template: jinja\n#!/bin/sh")))
	f.Fuzz(func(t *testing.T, text string) {
		if got := readUserData([]byte(text)); len(got.errs) == 0 && len(got.data) == 0 {
			t.Fatal("accepted, and empty")
		}
	})
}
