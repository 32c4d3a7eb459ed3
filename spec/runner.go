package spec

import (
	"fmt"
	"strings"
	"time"
)

func readWarm(f field) Warm {
	text, isSet := f.word()
	on, isBool := parseBool(text)
	switch {
	case on:
		return WarmProject
	case strings.EqualFold(text, string(WarmShared)):
		return WarmShared
	case isSet && !isBool:
		f.errorf("%q is not a value of warm: write true, false or shared", clip(text))
	}
	return WarmOff
}

func parseTTL(text string) (time.Duration, error) {
	ttl, err := parseTimeout(text)
	if err != nil && !bareNumber.MatchString(text) || err == nil && ttl < time.Second {
		return 0, fmt.Errorf("%q is not a time to live: write one such as 30m, 8h or 168h", clip(text))
	}
	return ttl, err
}

// checkEgress refuses a NIC that would lead around the filter.
func (n network) checkEgress(entries []*entry) {
	for _, e := range entries {
		for _, nic := range e.NICs {
			if n.InternetOnly && (nic.Network != "" || nic.Bridge != "" || nic.VLAN != 0) {
				n.egress.errorf("workspace %s has a NIC off the project's network, which this cannot filter: remove one or the other", clip(e.Name))
			}
		}
	}
}

// ParseMemory reads a size as `memory:` does.
func ParseMemory(text string) (Size, error) { return memorySizes.parse(text) }

// ParseDisk reads a size as `disk:` does.
func ParseDisk(text string) (Size, error) { return diskSizes.parse(text) }
