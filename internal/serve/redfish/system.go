package redfish

import (
	"cmp"
	"maps"
	"slices"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/layout"
	"github.com/virtspace/virtspace/internal/state"
	"github.com/virtspace/virtspace/spec"
)

var (
	bootTargets = map[string]spec.BootDevice{"None": "", "Pxe": spec.BootNetwork, "Cd": spec.BootCDROM, "Hdd": spec.BootDisk}
	targetNames = slices.Sorted(maps.Keys(bootTargets))
	bootRepeats = []string{"Disabled", "Once", "Continuous"}
	bootModes   = []string{"Legacy", "UEFI"}
)

// bootOverride is both what a client reads and what it sends.
type bootOverride struct {
	Enabled string `json:"BootSourceOverrideEnabled"`
	Target  string `json:"BootSourceOverrideTarget"`
	Mode    string `json:"BootSourceOverrideMode"`
}

type system struct {
	head
	SystemType, Manufacturer, Model, SerialNumber, UUID, HostName, PowerState string
	Status                                                                    status
	Boot                                                                      struct {
		bootOverride
		Repeats []string `json:"BootSourceOverrideEnabled@Redfish.AllowableValues"`
		Targets []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues"`
		Modes   []string `json:"BootSourceOverrideMode@Redfish.AllowableValues"`
	}
	ProcessorSummary struct{ Count, LogicalProcessorCount uint }
	MemorySummary    struct{ TotalSystemMemoryGiB float64 }

	Processors, Memory, EthernetInterfaces, Storage, SecureBoot, VirtualMedia link

	Links   struct{ Chassis, ManagedBy []link }
	Actions struct {
		Reset struct {
			Target string      `json:"target"`
			Types  []bmc.Reset `json:"ResetType@Redfish.AllowableValues"`
		} `json:"#ComputerSystem.Reset"`
	}
}

func powerOf(m *state.Machine) string { return map[bool]string{true: "On", false: "Off"}[bmc.IsOn(m)] }

func systemOf(m *state.Machine) system {
	at, set, cpus := systemPath(m), layout.BMCStateOf(m.Domain.Config), m.Current().VCPU.Value
	s := system{
		head: headOf("ComputerSystem", at, m.Name), SystemType: "Physical", Manufacturer: maker, Model: "virtual server",
		SerialNumber: m.ID, UUID: m.UUID(), HostName: m.Name, PowerState: powerOf(m), Status: healthy,
		Processors: link{at + "/Processors"}, Memory: link{at + "/Memory"}, EthernetInterfaces: link{at + "/EthernetInterfaces"},
		Storage: link{at + "/Storage"}, SecureBoot: link{at + "/SecureBoot"}, VirtualMedia: link{at + "/VirtualMedia"},
	}
	s.Boot.bootOverride = bootOverride{
		Enabled: cmp.Or(map[bool]string{true: "Once"}[set.Once], map[bool]string{true: "Continuous"}[set.Lasting], "Disabled"),
		Target:  targetNames[max(0, slices.IndexFunc(targetNames, func(name string) bool { return bootTargets[name] == set.Override }))],
		Mode:    map[bool]string{true: "Legacy", false: "UEFI"}[bmc.NextMode(m) == layout.BootBIOS],
	}
	s.Boot.Repeats, s.Boot.Targets, s.Boot.Modes = bootRepeats, targetNames, bootModes
	s.ProcessorSummary.Count, s.ProcessorSummary.LogicalProcessorCount = cpus, cpus
	s.MemorySummary.TotalSystemMemoryGiB = float64(layout.MemoryOf(m.Current())) / (1 << 30)
	s.Links.Chassis, s.Links.ManagedBy = []link{{casePath(m)}}, []link{{managerPath(m)}}
	s.Actions.Reset.Target, s.Actions.Reset.Types = at+"/Actions/ComputerSystem.Reset", bmc.Resets
	return s
}

func readSystem(c call) (document, error) { return encoded(c.node.system()), nil }

type systemChange struct{ Boot bootOverride }

func changeSystem(c call) (document, error) {
	change, err := readRequest[systemChange](c)
	if err != nil {
		return nil, err
	}
	var wish bmc.BootWish
	if target := change.Boot.Target; target != "" {
		wish.Override, err = new(bootTargets[target]), oneOf("BootSourceOverrideTarget", target, targetNames)
	}
	if repeat := change.Boot.Enabled; repeat != "" {
		wish.Once, wish.Lasting, err = new(repeat == "Once"), new(repeat == "Continuous"), cmp.Or(err, oneOf("BootSourceOverrideEnabled", repeat, bootRepeats))
	}
	if mode := change.Boot.Mode; mode != "" {
		wish.UEFI, err = new(mode == "UEFI"), cmp.Or(err, oneOf("BootSourceOverrideMode", mode, bootModes))
	}
	if err != nil || wish == (bmc.BootWish{}) {
		return nil, cmp.Or(err, badRequest("EmptyJSON", "the request changes nothing: give one of the BootSourceOverride properties under Boot"))
	}
	return nil, c.controller.SetBoot(c.Context(), c.node.Machine, wish)
}

type resetRequest struct{ ResetType bmc.Reset }

func reset(c call) (document, error) {
	asked, err := readRequest[resetRequest](c)
	if err = cmp.Or(err, oneOf("ResetType", asked.ResetType, bmc.Resets)); err != nil {
		return nil, err
	}
	return nil, c.controller.Power(c.Context(), c.node.Machine, asked.ResetType)
}

func readSecureBoot(c call) (document, error) {
	m := c.node.Machine
	now := layout.BootModeOf(m.Domain.Config) == layout.BootSecure
	return struct {
		head
		SecureBootEnable                      bool
		SecureBootCurrentBoot, SecureBootMode string
	}{
		headOf("SecureBoot", systemPath(m)+"/SecureBoot", "UEFI Secure Boot"), bmc.NextMode(m) == layout.BootSecure,
		map[bool]string{true: "Enabled", false: "Disabled"}[now], map[bool]string{true: "UserMode", false: "SetupMode"}[now],
	}, nil
}

type secureBootChange struct{ SecureBootEnable *bool }

func changeSecureBoot(c call) (document, error) {
	change, err := readRequest[secureBootChange](c)
	if err != nil || change.SecureBootEnable == nil {
		return nil, cmp.Or(err, badRequest("PropertyMissing", "the request lacks SecureBootEnable"))
	}
	return nil, c.controller.SetBoot(c.Context(), c.node.Machine, bmc.BootWish{SecureBoot: change.SecureBootEnable})
}
