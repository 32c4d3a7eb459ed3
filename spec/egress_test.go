package spec_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/virtspace/virtspace/spec"
)

func TestParseAllowance(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.5":          "{10.0.0.5/32  0 0}",
		"10.1.0.0/16:443":   "{10.1.0.0/16  443 443}",
		"Git.LAN:8000-8010": "{invalid Prefix git.lan 8000 8010}",
		"https://git.lan":   "is a URL",
		"fd00::1":           "{fd00::1/128  0 0}",
		"[fd00:1::/64]:443": "{fd00:1::/64  443 443}",
		"[fd00::1]":         "{fd00::1/128  0 0}",
		"fd00::1/64":        "not an IPv6 address or subnet",
		"10.0.0.5/24":       "did you mean 10.0.0.0/24",
		"10.0.0.256":        "not an IP address",
		"git.lan:0":         "not a port",
		"git.lan:90-80":     "not a port",
		"git.lan:80,443":    "an item for each",
		"*.lan":             "without wildcards",
	} {
		allowed, err := spec.ParseAllowance(text)
		got := fmt.Sprint(allowed)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func FuzzParseAllowance(f *testing.F) {
	f.Add("10.1.0.0/16:1-2")
	f.Add("git.lan")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := spec.ParseAllowance(text)
		if err == nil && (got.Subnet.IsValid() == (got.Name != "") || got.LastPort < got.FirstPort) {
			t.Errorf("%q gave %v", text, got)
		}
	})
}
