package farm

import (
	"encoding/json"

	"github.com/virtspace/virtspace/internal/layout"
)

var bootModes = map[layout.BootMode]string{layout.BootBIOS: "legacy", layout.BootUEFI: "UEFI", layout.BootSecure: "UEFISecureBoot"}

type metadata struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

type rootHints struct {
	Serial string `json:"serialNumber,omitempty"`
	WWN    string `json:"wwn,omitempty"`
}

// rootHints names one, since a disk must match all that are given.
func (n Node) rootHints() rootHints {
	if n.RootWWN != "" {
		return rootHints{WWN: n.RootWWN}
	}
	return rootHints{Serial: n.RootSerial}
}

// metal3BMC has either CredentialsName, or Username and perhaps Password.
type metal3BMC struct {
	Address         string `json:"address"`
	CredentialsName string `json:"credentialsName,omitempty"`
	Username        string `json:"username,omitempty"`
	Password        string `json:"password,omitempty"`
	Unverified      bool   `json:"disableCertificateVerification"`
}

func (n Node) metal3BMC(options WriteOptions) metal3BMC {
	return metal3BMC{Address: "redfish-virtualmedia+" + n.BMC.URL, Unverified: options.CAFile == ""}
}

type hostSpec struct {
	Online       bool      `json:"online"`
	Architecture string    `json:"architecture"`
	BMC          metal3BMC `json:"bmc"`
	BootMAC      string    `json:"bootMACAddress"`
	BootMode     string    `json:"bootMode"`
	Root         rootHints `json:"rootDeviceHints"`
	NetworkData  string    `json:"preprovisioningNetworkDataName,omitempty"`
}

// object is a List, a Secret or a BareMetalHost.
type object struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metadata          `json:"metadata,omitzero"`
	Items      []object          `json:"items,omitempty"`
	StringData map[string]string `json:"stringData,omitempty"`
	Spec       *hostSpec         `json:"spec,omitempty"`
}

func (f *Farm) bareMetalHosts(options WriteOptions) object {
	list := object{APIVersion: "v1", Kind: "List"}
	addSecret := func(name string, data map[string]string) {
		list.Items = append(list.Items, object{APIVersion: "v1", Kind: "Secret", Metadata: metadata{Name: name}, StringData: data})
	}
	for _, n := range f.Nodes {
		host := &hostSpec{true, n.Arch, n.metal3BMC(options), n.BootMAC, bootModes[n.BootMode], n.rootHints(), ""}
		if host.BMC.CredentialsName = n.Name + "-bmc"; n.BMC.Password != "" {
			addSecret(host.BMC.CredentialsName, map[string]string{"username": n.BMC.Username, "password": n.BMC.Password})
		}
		// OpenShift reads the one key, and Metal3 by itself the other.
		if state := n.nmState(true); state != nil {
			forOpenShift, _ := json.Marshal(state) // both hold only text and numbers
			forMetal3, _ := json.Marshal(n.networkData())
			host.NetworkData = n.Name + "-network"
			addSecret(host.NetworkData, map[string]string{"nmstate": string(forOpenShift), "networkData": string(forMetal3)})
		}
		labels := map[string]string{"virtspace.dev/project": f.Project, "virtspace.dev/role": n.Role}
		list.Items = append(list.Items, object{APIVersion: "metal3.io/v1alpha1", Kind: "BareMetalHost", Metadata: metadata{n.Name, labels}, Spec: host})
	}
	return list
}
