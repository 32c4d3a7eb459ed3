package spec

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestParsePorts(t *testing.T) {
	for text, want := range map[string]string{
		"8080:80":               "[{tcp 127.0.0.1 8080 80}]",
		"0.0.0.0:8443:443/tcp":  "[{tcp 0.0.0.0 8443 443}]",
		"5353:53/UDP":           "[{udp 127.0.0.1 5353 53}]",
		"[::1]:6001:6001":       "[{tcp ::1 6001 6001}]",
		"::1:6000:6000":         "[{tcp ::1 6000 6000}]",
		"[::ffff:10.0.0.1]:1:2": "[{tcp 10.0.0.1 1 2}]",
		"Gateway:6443:6443":     "[{tcp invalid IP 6443 6443}]",
		"65534-65535:80-81":     "[{tcp 127.0.0.1 65534 80} {tcp 127.0.0.1 65535 81}]",
		"80":                    "lacks the host's port",
		"127.0.0.1::80":         "not a port",
		":8080:80":              "not an address",
		"localhost:8080:80":     "not an address",
		"0:80":                  "not a port",
		"65536:80":              "not a port",
		"8000-9000:80":          "differ in length",
		"1000-2000:1000-2000":   "the limit is 256",
		"80:80/sctp":            "not a protocol",
	} {
		ports, err := ParsePorts(text)
		got := fmt.Sprint(ports)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func FuzzParsePorts(f *testing.F) {
	f.Add("[::1]:8000-8002:80-82/udp")
	f.Add("gateway:1:1")
	f.Fuzz(func(t *testing.T, text string) {
		ports, err := ParsePorts(text)
		if (err == nil) != (len(ports) > 0) || len(ports) > maxPorts {
			t.Fatalf("%q gave %d ports and %v", text, len(ports), err)
		}
		for i, port := range ports {
			if port.Host == 0 || port.Guest == 0 || i > 0 && port.Collides(ports[0]) {
				t.Errorf("%q gave %v", text, port)
			}
		}
	})
}

func TestPortsReachTheirWorkspaces(t *testing.T) {
	manifest := mustParse(t, `
defaults: {image: debian-13, idle_stop: 2h}
ports: [{port: "gateway:6443:6443", to: [a, b, a]}, {port: "[::]:80:80", to: b}]
workspaces:
  a: {ports: [22:22, "0.0.0.0:80:80", "22:22/udp"]}
  b: {idle_stop: null}`)
	a, b := manifest.Workspaces[0], manifest.Workspaces[1]
	equal(t, fmt.Sprint(a.Ports), "[{tcp 127.0.0.1 22 22} {tcp 0.0.0.0 80 80} {udp 127.0.0.1 22 22} {tcp invalid IP 6443 6443}]")
	equal(t, fmt.Sprint(b.Ports), "[{tcp invalid IP 6443 6443} {tcp :: 80 80}]")
	equal(t, []time.Duration{a.IdleStop, b.IdleStop}, []time.Duration{2 * time.Hour, 0})
}

func TestPortsThatCannotWork(t *testing.T) {
	for text, want := range map[string]string{
		"workspaces: {a: {ports: '80:80'}, b: {ports: '0.0.0.0:80:81'}}":                 "port 80 is taken by line 2",
		"workspaces: {a: {ports: ['gateway:80:80', '0.0.0.0:79-80:79-80']}}":             "port 80 is taken",
		"workspaces: {a: {ports: ['1-200:1-200', '301-400:1-100']}}":                     "more than 256 ports",
		"workspaces: {a: }\nports: [{port: '80:80', to: c}]":                             `no workspace "c"`,
		"workspaces: {a: }\nports: [{port: '80:80', to: []}]":                            "the list is empty",
		"workspaces: {a: }\nports: [{port: '80:80'}]":                                    "to is missing",
		"workspaces: {a: {ports: 'gateway:80:80'}}\nnetwork: {bridge: br0}":              "a bridge has no gateway",
		"workspaces: {a: {idle_stop: 2s}}":                                               "10s or more",
		"workspaces: {a: {idle_stop: 2h, agent: {enabled: false}}}":                      "only the agent can tell",
		"workspaces: {a: {idle_stop: 2h, discovery_iso: 'https://example.test/my.iso'}}": "only the agent can tell",
	} {
		if _, err := Parse([]byte("defaults: {image: debian-13}\n"+text), inline); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}
