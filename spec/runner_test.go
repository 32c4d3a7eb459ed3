package spec

import (
	"strings"
	"testing"
	"time"
)

func TestWarmAndTTL(t *testing.T) {
	m := mustParse(t, "network: {egress: Internet-Only}\ndefaults: {image: a, warm: yes}\nworkspaces: {a: {ttl: 1h30m}, b: {warm: Shared}, c: {warm: false}}")
	a, b, c := m.Workspaces[0], m.Workspaces[1], m.Workspaces[2]
	if !m.Network.InternetOnly || a.Warm != WarmProject || a.TTL != 90*time.Minute || b.Warm != WarmShared || b.TTL != 0 || c.Warm != WarmOff {
		t.Errorf("got %+v", m)
	}
	for text, want := range map[string]string{
		"workspaces: {a: {image: a, warm: hot}}":                                               "true, false or shared",
		"workspaces: {a: {image: a, ttl: 60}}":                                                 "has no unit",
		"workspaces: {a: {image: a, ttl: 2d}}":                                                 "not a time to live",
		"workspaces: {a: {image: a, ttl: 5ms}}":                                                "not a time to live",
		"network: {use: default, egress: internet-only}\nworkspaces: {}":                       "is a LAN itself",
		"network: {egress: internet-only}\nworkspaces: {a: {image: a, nics: [{bridge: br0}]}}": "cannot filter",
	} {
		if _, err := Parse([]byte(text), "virtspace.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
