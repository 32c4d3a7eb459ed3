apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: no-bmc
    stringData:
      password: secret
      username: lab.no
  - apiVersion: v1
    kind: Secret
    metadata:
      name: no-network
    stringData:
      networkData: '{"links":[{"id":"eth0","type":"phy","ethernet_mac_address":"52:54:00:00:00:21"},{"id":"eth1","type":"phy","ethernet_mac_address":"52:54:00:00:01:21"}],"networks":[{"id":"eth0-ipv4","network_id":"eth0-ipv4","link":"eth0","type":"ipv4","ip_address":"10.78.0.21","netmask":"255.255.255.0","routes":[{"network":"0.0.0.0","netmask":"0.0.0.0","gateway":"10.78.0.1"}]},{"id":"eth0-ipv6","network_id":"eth0-ipv6","link":"eth0","type":"ipv6","ip_address":"fd00:78::21","netmask":"ffff:ffff:ffff:ffff::","routes":[{"network":"::","netmask":"::","gateway":"fd00:78::1"}]},{"id":"eth1-dhcp","network_id":"eth1-dhcp","link":"eth1","type":"ipv4_dhcp"}],"services":[{"type":"dns","address":"10.78.0.1"},{"type":"dns","address":"fd00:78::1"}]}'
      nmstate: '{"interfaces":[{"name":"eth0","type":"ethernet","state":"up","identifier":"mac-address","mac-address":"52:54:00:00:00:21","ipv4":{"enabled":true,"address":[{"ip":"10.78.0.21","prefix-length":24}]},"ipv6":{"enabled":true,"address":[{"ip":"fd00:78::21","prefix-length":64}]}}],"dns-resolver":{"config":{"server":["10.78.0.1","fd00:78::1"]}},"routes":{"config":[{"destination":"0.0.0.0/0","next-hop-address":"10.78.0.1","next-hop-interface":"eth0"},{"destination":"::/0","next-hop-address":"fd00:78::1","next-hop-interface":"eth0"}]}}'
  - apiVersion: metal3.io/v1alpha1
    kind: BareMetalHost
    metadata:
      name: "no"
      labels:
        virtspace.dev/project: lab
        virtspace.dev/role: workers
    spec:
      online: true
      architecture: x86_64
      bmc:
        address: redfish-virtualmedia+https://10.78.0.1:7718/redfish/v1/Systems/lab.no
        credentialsName: no-bmc
        disableCertificateVerification: true
      bootMACAddress: "52:54:00:00:01:21"
      bootMode: UEFI
      rootDeviceHints:
        serialNumber: system
      preprovisioningNetworkDataName: no-network
  - apiVersion: v1
    kind: Secret
    metadata:
      name: c0-bmc
    stringData:
      password: secret
      username: lab.c0
  - apiVersion: v1
    kind: Secret
    metadata:
      name: c0-network
    stringData:
      networkData: '{"links":[{"id":"eth0","type":"phy","ethernet_mac_address":"52:54:00:00:00:11"},{"id":"eth1","type":"phy","ethernet_mac_address":"52:54:00:00:01:11"}],"networks":[{"id":"eth0-ipv4","network_id":"eth0-ipv4","link":"eth0","type":"ipv4","ip_address":"10.78.0.11","netmask":"255.255.255.0","routes":[{"network":"0.0.0.0","netmask":"0.0.0.0","gateway":"10.78.0.1"}]},{"id":"eth0-ipv6","network_id":"eth0-ipv6","link":"eth0","type":"ipv6","ip_address":"fd00:78::11","netmask":"ffff:ffff:ffff:ffff::","routes":[{"network":"::","netmask":"::","gateway":"fd00:78::1"}]},{"id":"eth1-dhcp","network_id":"eth1-dhcp","link":"eth1","type":"ipv4_dhcp"}],"services":[{"type":"dns","address":"10.78.0.1"},{"type":"dns","address":"fd00:78::1"}]}'
      nmstate: '{"interfaces":[{"name":"eth0","type":"ethernet","state":"up","identifier":"mac-address","mac-address":"52:54:00:00:00:11","ipv4":{"enabled":true,"address":[{"ip":"10.78.0.11","prefix-length":24}]},"ipv6":{"enabled":true,"address":[{"ip":"fd00:78::11","prefix-length":64}]}}],"dns-resolver":{"config":{"server":["10.78.0.1","fd00:78::1"]}},"routes":{"config":[{"destination":"0.0.0.0/0","next-hop-address":"10.78.0.1","next-hop-interface":"eth0"},{"destination":"::/0","next-hop-address":"fd00:78::1","next-hop-interface":"eth0"}]}}'
  - apiVersion: metal3.io/v1alpha1
    kind: BareMetalHost
    metadata:
      name: c0
      labels:
        virtspace.dev/project: lab
        virtspace.dev/role: control-plane
    spec:
      online: true
      architecture: x86_64
      bmc:
        address: redfish-virtualmedia+https://10.78.0.1:7718/redfish/v1/Systems/lab.c0
        credentialsName: c0-bmc
        disableCertificateVerification: true
      bootMACAddress: "52:54:00:00:01:11"
      bootMode: UEFISecureBoot
      rootDeviceHints:
        wwn: "0x5000c50015ea71ad"
      preprovisioningNetworkDataName: c0-network
