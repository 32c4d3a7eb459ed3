package layout

import (
	"strings"

	"libvirt.org/go/libvirtxml"
)

// A network's restart unplugs its guests, and libvirt plugs a NIC in again only if it comes from another network.
// So they wait on a *parking* network meanwhile. No name in a manifest has an underscore.
const parkedSuffix = "_parked"

// ParkingFor lays out the one for a network of a project's own.
func ParkingFor(network *libvirtxml.Network) *libvirtxml.Network {
	own := networkRecordOf(network)
	record := networkRecord{Version: RecordVersion, Project: own.Project, Backend: own.Backend, Name: own.Name + parkedSuffix}
	name := OwnNetworkName(record.Project, record.Name)
	return &libvirtxml.Network{
		Name: name, UUID: derivedUUID("network", name), Metadata: &libvirtxml.NetworkMetadata{XML: marshal(record)},
		Bridge: &libvirtxml.NetworkBridge{Name: bridgeName(name), STP: "off"}, MTU: network.MTU,
	}
}

// CanPark reports that a network is named as virtspace names its own, so that its guests can be told from their parking.
func CanPark(network *libvirtxml.Network) bool {
	return unparked(ParkingFor(network).Name) == network.Name
}

// unparked is the network that a parking one stands for. Any other name stays as it is.
func unparked(network string) string {
	if name, parks := strings.CutSuffix(network, parkedSuffix); parks && strings.HasPrefix(network, NetworkName("")) {
		return strings.TrimSuffix(name, ".")
	}
	return network
}

// IsParked reports that a running domain, which may be nil, has a NIC that waits for the network.
func IsParked(live *libvirtxml.Domain, network string) bool {
	return len(Replugged(live, network, network)) > 0
}

// Replugged returns a running domain's NICs that belong on a network, and are not yet on target, as they are once they are.
func Replugged(live *libvirtxml.Domain, network, target string) (nics []libvirtxml.DomainInterface) {
	if live == nil || live.Devices == nil {
		return nil
	}
	for _, nic := range live.Devices.Interfaces {
		if NetworkOf(nic) == network && nic.Source.Network.Network != target {
			nic.Source = &libvirtxml.DomainInterfaceSource{Network: &libvirtxml.DomainInterfaceSourceNetwork{Network: target}}
			nics = append(nics, nic)
		}
	}
	return nics
}
