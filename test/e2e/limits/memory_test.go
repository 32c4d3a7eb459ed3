//go:build e2e

package limits

import (
	"compress/gzip"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/test/harness"
)

// The limits that the manifest reference states.
const (
	maxFileSize    = 1 << 20
	maxPayloadSize = 4 << 20
	maxWritten     = 150_000
	maxIgnition    = 30_000
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func gzipped(t *testing.T, text string) string {
	var out strings.Builder
	writer := gzip.NewWriter(&out)
	_, err := writer.Write([]byte(text))
	harness.Must(t, errors.Join(err, writer.Close()))
	return out.String()
}

func multipartOf(part string) string {
	return "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\n" + part + "\n--B--\n"
}

func naming(key string) string { return "workspaces: {w: {image: a, " + key + ": ./file}}\n" }

// filled repeats piece, with its number for a %d, between head and tail until the size is reached.
func filled(size int, head, piece, tail string) string {
	if !strings.Contains(piece, "%d") {
		return head + strings.Repeat(piece, (size-len(head)-len(tail))/len(piece)) + tail
	}
	var text strings.Builder
	for i := 0; text.Len() < size-len(head)-len(tail)-2*len(piece)-8; i++ {
		fmt.Fprintf(&text, piece, i)
	}
	return head + text.String() + tail
}

func TestMemoryAtTheLimits(t *testing.T) {
	const (
		config   = "#cloud-config\n"
		ignition = `{"ignition": {"version": "3.0.0"}, `
		fine     = "is valid"
		tooMany  = "than the limit of"
		most     = maxWritten - 100
		budget   = 150e6
	)
	full := func(head, piece, tail string) func() string {
		return func() string { return filled(maxPayloadSize, head, piece, tail) }
	}
	commands := func() string { return config + "runcmd:\n" + numbered("- echo %d >>/var/log/a\n", most) }
	manifest := func(head, piece, tail string) func() string {
		return func() string { return filled(maxFileSize, head, piece, tail) }
	}
	for name, c := range map[string]struct {
		key     string
		content func() string
		want    string
	}{
		"tiny items":      {"user_data", full(config+"runcmd: [", "a,", "]"), tooMany},
		"tiny keys":       {"user_data", full(config, "a%d:\n", ""), tooMany},
		"comments":        {"user_data", full(config, "#\n\n", ""), tooMany},
		"long tags":       {"user_data", full(config+"%TAG !e! "+strings.Repeat("a", 50_000)+"\n---\nruncmd:\n", "- !e!a "+strings.Repeat("b", 100)+"\n", ""), tooMany},
		"most commands":   {"user_data", commands, fine},
		"most keys":       {"user_data", func() string { return config + numbered("some_key_of_no_use_%d: &a and a value\n", most/2) }, fine},
		"most mistakes":   {"user_data", func() string { return config + numbered("some_key_of_no_use_%d: and a value\n", most/2) }, "would ignore"},
		"late error":      {"user_data", func() string { return commands() + "]" }, "invalid YAML"},
		"empty lines":     {"user_data", full(config+"final_message: a! b\n", "\n", "]"), "invalid YAML"},
		"a large file":    {"user_data", full(config+"write_files:\n- path: /a\n  content: |\n", "    - {a: [1, 2]} # ! \n", ""), fine},
		"a quoted file":   {"user_data", full(config+`write_files: [{path: /a, content: "`, `[\",`, `"}]`), fine},
		"gzip":            {"user_data", func() string { return gzipped(t, commands()) }, fine},
		"MIME":            {"user_data", func() string { return multipartOf("Content-Type: text/cloud-config\n\n" + commands()) }, fine},
		"MIME header":     {"user_data", full("MIME-Version: 1.0\n", "a%d:\n", "\n#!/bin/sh"), tooMany},
		"MIME parameters": {"user_data", func() string { return multipartOf(filled(maxPayloadSize-200, "Content-Type: a/b", ";a%d=b", "\n\n")) }, tooMany},
		"archive": {"user_data", func() string {
			return fmt.Sprintf("#cloud-config-archive\n- %q\n%s", config+"runcmd:\n"+strings.Repeat("- a\n", most), strings.Repeat("- {}\n", most))
		}, fine},
		"template":       {"user_data", full("## template: jinja\n"+config+"final_message: ", "{{a}}", ""), fine},
		"Ignition files": {"ignition", full(ignition+`"storage": {"files": [`, "{},", "{}]}}"), tooMany},
		"Ignition errors": {"ignition", func() string {
			return ignition + `"storage": {"files": [` + strings.Repeat("{},", maxIgnition-100) + "{}]}}"
		}, "invalid Ignition"},
		"Ignition most": {"ignition", func() string {
			return ignition + `"storage": {"files": [` + numbered(`{"path":"/%d"},`, maxIgnition/3-100) + `{"path":"/a"}]}}`
		}, fine},
		"Ignition unit":    {"ignition", full(ignition+`"systemd": {"units": [{"name": "a.service", "contents": "[A]\n`, `a=\n`, `"}]}}`), tooMany},
		"Ignition section": {"ignition", full(ignition+`"systemd": {"units": [{"name": "a.service", "contents": "`, `[A]`, `"}]}}`), "ignition"},
		"Ignition data":    {"ignition", full(ignition+`"storage": {"files": [{"path": "/a", "contents": {"source": "data:;base64,`, "AAAA", `"}}]}}`), fine},
		"Ignition URL":     {"ignition", full(ignition+`"storage": {"files": [{"path": "/a", "contents": {"source": "data:text/plain`, ";a%d=b", `,"}}]}}`), fine},
		"CSV rows":         {"hosts", manifest("name\n", "a\n", ""), tooMany},
		"CSV columns":      {"hosts", manifest("name", ",", "\na"), tooMany},
		"CSV most":         {"hosts", func() string { return "name\n" + strings.Repeat("#\n", most) + "a" }, fine},
		"CSV empty rows":   {"hosts", manifest("name\na\n", ",,\n", ""), fine},
		"XML":              {"domain_xml", manifest("<domain", " a=''", "/>"), fine},
		"manifest":         {"", manifest("x-a: [", "a,", "]"), tooMany},
		"defaults": {"", func() string {
			return "x-a: [" + strings.Repeat("a,", 140_000) + "]\ndefaults:\n  image: a\n  agent:\n    env:\n" + numbered("      A%d: b\n", 170) + "workspaces:\n" + numbered("  w%d: {agent: {env: {B: c}}}\n", 1000)
		}, fine},
		"both": {"", func() string {
			return "x-a: [" + strings.Repeat("abcde,", most) + "]\n" + naming("user_data")
		}, fine},
	} {
		t.Run(name, func(t *testing.T) {
			p := harness.NewProject(t, "limits", "")
			if c.key == "" {
				p.WriteFile("virtspace.yaml", c.content())
				p.WriteFile("file", commands())
			} else {
				p.Write(naming(c.key))
				p.WriteFile("file", c.content())
			}
			result := p.Within(budget, "validate")
			if output := result.Stdout + result.Stderr; !strings.Contains(output, c.want) {
				t.Fatalf("want %q, got: %.400s", c.want, output)
			}
		})
	}
}
