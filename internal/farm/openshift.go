package farm

import (
	"cmp"
	"net/netip"
	"strings"
)

// cluster splits the DNS domain of the nodes' network as OpenShift does.
func (f *Farm) cluster() (name, baseDomain string) {
	name, baseDomain, _ = strings.Cut(f.Nodes[0].main().Network.Domain, ".")
	return cmp.Or(name, f.Project), baseDomain
}

type machinePool struct {
	Name     string `json:"name"`
	Replicas int    `json:"replicas"`
}

type machineNetwork struct {
	CIDR netip.Prefix `json:"cidr"`
}

type podNetwork struct {
	CIDR       string `json:"cidr"`
	HostPrefix int    `json:"hostPrefix"`
}

// innerNetworks are OpenShift's usual ones, by whether they are IPv4. It needs them for each family that the nodes have, and has defaults only for IPv4.
var innerNetworks = map[bool]struct {
	pods     podNetwork
	services string
}{true: {podNetwork{"10.128.0.0/14", 23}, "172.30.0.0/16"}, false: {podNetwork{"fd01::/48", 64}, "fd02::/112"}}

type installHost struct {
	Name     string    `json:"name"`
	Role     string    `json:"role"`
	BMC      metal3BMC `json:"bmc"`
	BootMAC  string    `json:"bootMACAddress"`
	BootMode string    `json:"bootMode"`
	Root     rootHints `json:"rootDeviceHints"`
	Network  *nmState  `json:"networkConfig,omitempty"`
}

// installConfig lacks what only its user knows: the pull secret and the SSH key.
type installConfig struct {
	APIVersion   string        `json:"apiVersion"`
	Metadata     metadata      `json:"metadata"`
	BaseDomain   string        `json:"baseDomain,omitempty"`
	ControlPlane machinePool   `json:"controlPlane"`
	Arbiter      *machinePool  `json:"arbiter,omitempty"`
	Compute      []machinePool `json:"compute"`
	Networking   struct {
		Machines []machineNetwork `json:"machineNetwork"`
		Pods     []podNetwork     `json:"clusterNetwork"`
		Services []string         `json:"serviceNetwork"`
	} `json:"networking,omitzero"`
	Platform struct {
		BareMetal struct {
			API          []netip.Addr  `json:"apiVIPs,omitempty"`
			Ingress      []netip.Addr  `json:"ingressVIPs,omitempty"`
			Provisioning string        `json:"provisioningNetwork"`
			Hosts        []installHost `json:"hosts"`
		} `json:"baremetal"`
	} `json:"platform"`
}

func (f *Farm) installConfig(options WriteOptions) installConfig {
	config, count := installConfig{APIVersion: "v1"}, map[string]int{}
	config.Metadata.Name, config.BaseDomain = f.cluster()
	platform := &config.Platform.BareMetal
	main := f.Nodes[0].main()
	platform.API, platform.Ingress, platform.Provisioning = main.addressesOf("api"), main.addressesOf("*.apps"), "Disabled" // virtual media need none
	for _, n := range f.Nodes {
		host := installHost{n.Name, n.clusterRole(), n.metal3BMC(options), n.BootMAC, bootModes[n.BootMode], n.rootHints(), n.nmState(true)}
		host.BMC.Username, host.BMC.Password = n.BMC.Username, n.BMC.Password
		platform.Hosts = append(platform.Hosts, host)
		count[host.Role]++
	}
	config.ControlPlane, config.Compute = machinePool{"master", count["master"]}, []machinePool{{"worker", count["worker"]}}
	if count["arbiter"] > 0 {
		config.Arbiter = &machinePool{"arbiter", count["arbiter"]}
	}
	for _, address := range main.Addresses {
		networks, inner := &config.Networking, innerNetworks[address.Addr().Is4()]
		networks.Machines = append(networks.Machines, machineNetwork{address.Masked()})
		networks.Pods, networks.Services = append(networks.Pods, inner.pods), append(networks.Services, inner.services)
	}
	return config
}

type agentInterface struct {
	Name string `json:"name"`
	MAC  string `json:"macAddress"`
}

type agentHost struct {
	Name       string           `json:"hostname"`
	Role       string           `json:"role"`
	Interfaces []agentInterface `json:"interfaces"`
	Root       rootHints        `json:"rootDeviceHints"`
	Network    *nmState         `json:"networkConfig,omitempty"`
}

type agentConfig struct {
	APIVersion string      `json:"apiVersion"`
	Kind       string      `json:"kind"`
	Metadata   metadata    `json:"metadata"`
	Rendezvous netip.Addr  `json:"rendezvousIP,omitzero"`
	Hosts      []agentHost `json:"hosts"`
}

func (f *Farm) agentConfig() agentConfig {
	config := agentConfig{APIVersion: "v1beta1", Kind: "AgentConfig"}
	config.Metadata.Name, _ = f.cluster()
	for _, n := range f.Nodes {
		host := agentHost{n.Name, n.clusterRole(), nil, n.rootHints(), n.nmState(false)}
		for place, nic := range n.NICs {
			host.Interfaces = append(host.Interfaces, agentInterface{cardName(place), nic.MAC})
		}
		if addresses := n.main().Addresses; host.Role == "master" && len(addresses) > 0 {
			config.Rendezvous = cmp.Or(config.Rendezvous, addresses[0].Addr())
		}
		config.Hosts = append(config.Hosts, host)
	}
	return config
}
