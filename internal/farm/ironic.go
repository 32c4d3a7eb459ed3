package farm

import (
	"cmp"
	"strings"

	"github.com/virtspace/virtspace/internal/bmc"
	"github.com/virtspace/virtspace/internal/layout"
)

type ironicPort struct {
	MAC string `json:"address"`
	PXE bool   `json:"pxe_enabled"`
}

type ironicNode struct {
	Name   string `json:"name"`
	Driver string `json:"driver"`
	Boot   string `json:"boot_interface"`
	BMC    struct {
		Address  string `json:"redfish_address"`
		System   string `json:"redfish_system_id"`
		Username string `json:"redfish_username"`
		Password string `json:"redfish_password,omitempty"`
		// VerifyCA is a path, or "false".
		VerifyCA string `json:"redfish_verify_ca"`
	} `json:"driver_info"`
	Properties struct {
		Arch         string `json:"cpu_arch"`
		CPUs         uint   `json:"cpus"`
		MemoryMiB    uint64 `json:"memory_mb"`
		Capabilities string `json:"capabilities"`
		Root         struct {
			Serial string `json:"serial,omitempty"`
			WWN    string `json:"wwn,omitempty"`
		} `json:"root_device"`
	} `json:"properties"`
	Network *networkData `json:"network_data,omitempty"`
	Ports   []ironicPort `json:"ports"`
}

var capabilities = map[layout.BootMode]string{layout.BootBIOS: "boot_mode:bios", layout.BootUEFI: "boot_mode:uefi", layout.BootSecure: "boot_mode:uefi,secure_boot:true"}

// ironicNodes is the file that `baremetal create` takes.
func (f *Farm) ironicNodes(options WriteOptions) map[string][]ironicNode {
	var nodes []ironicNode
	for _, n := range f.Nodes {
		node := ironicNode{Name: n.Name, Driver: "redfish", Boot: "redfish-virtual-media", Network: n.networkData()}
		address, id, _ := strings.Cut(n.BMC.URL, bmc.SystemsPath)
		node.BMC.Address, node.BMC.System, node.BMC.VerifyCA = address, bmc.SystemsPath+id, cmp.Or(options.CAFile, "false")
		node.BMC.Username, node.BMC.Password = n.BMC.Username, n.BMC.Password
		properties := &node.Properties
		properties.Arch, properties.CPUs, properties.MemoryMiB, properties.Capabilities = n.Arch, n.CPUs, uint64(n.Memory>>20), capabilities[n.BootMode]
		properties.Root.Serial, properties.Root.WWN = n.rootHints().Serial, n.rootHints().WWN
		for _, nic := range n.NICs {
			node.Ports = append(node.Ports, ironicPort{nic.MAC, nic.MAC == n.BootMAC})
		}
		nodes = append(nodes, node)
	}
	return map[string][]ironicNode{"nodes": nodes}
}
