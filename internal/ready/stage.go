package ready

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/virtspace/virtspace/internal/agent/protocol"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
)

// The stages that a workspace can be waited for. Between them lie the agent's
// own: settings, cloud-init, setup, startup-script and probes.
const (
	// StageBooting is a guest that runs and whose agent has not answered.
	StageBooting = "booting"
	// StageAddress is a guest that would be ready if it had its address.
	StageAddress = "address"
	// StageReady is met by a discovery worker that is discovered or installed.
	StageReady = "ready"
	// StageDiscovered is a discovery worker whose live system is up.
	StageDiscovered = "discovered"
	// StageInstalled is a discovery worker that runs from its disk.
	StageInstalled = "installed"
)

// StageUnknown is a guest whose agent gives an answer that is of no use.
const StageUnknown = "unknown"

// StageIncomplete is a workspace that a command is still working on, or was interrupted on.
const StageIncomplete = "incomplete"

// StageOf names an answer's stage. One that is about older settings, or another machine, is never ready.
func StageOf(m *state.Machine, status *protocol.Status) string {
	current := status.SettingsHash == m.SettingsHash() && status.InstanceID == m.InstanceID()
	failedToRead := status.Failure != nil && status.Failure.Stage == protocol.StageSettings
	switch {
	case !current && !failedToRead:
		return string(protocol.StageSettings)
	case status.Stage == protocol.StageReady && wrongAddress(m, status) != "":
		return StageAddress
	case status.Stage == protocol.StageReady && m.Build.Kind.Installs():
		return StageDiscovered
	}
	return string(status.Stage)
}

func detailOf(m *state.Machine, status *protocol.Status) string {
	if StageOf(m, status) == StageAddress {
		return wrongAddress(m, status)
	}
	return status.Detail
}

// wrongAddress is empty if the guest can be reached at the address that it is listed with.
func wrongAddress(m *state.Machine, status *protocol.Status) string {
	if len(m.NICs) == 0 {
		return ""
	}
	nic := m.PrimaryNIC()
	if nic.IP.IsValid() && slices.ContainsFunc(m.NICs, func(now layout.NIC) bool {
		return now.MAC == nic.MAC && now.Network == nic.Network && now.Subnet.IsValid() && !now.Subnet.Contains(nic.IP)
	}) {
		return fmt.Sprintf("the guest started with %s, which its network no longer has: run `virtspace restart %s`", nic.IP, m.Name)
	}
	wanted := []netip.Addr{nic.Address()}
	if m.Build.AgentWires && slices.Contains(m.NICs, nic) { // or its settings are already for the next start
		wanted = append(wanted, nic.IP6)
	}
	var has []string
	for _, card := range status.Interfaces {
		has = append(has, card.Addresses...)
	}
	for _, address := range wanted {
		if address.IsValid() && !slices.ContainsFunc(has, func(text string) bool {
			prefix, err := netip.ParsePrefix(text)
			return err == nil && prefix.Addr() == address
		}) {
			return fmt.Sprintf("the guest lacks %s, and has %s", address, cmp.Or(strings.Join(has, ", "), "no address"))
		}
	}
	return ""
}
