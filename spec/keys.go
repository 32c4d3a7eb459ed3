package spec

import "slices"

const variablePattern = `^[A-Za-z_][A-Za-z0-9_]*$`

var (
	aText    = textOf("text", "")
	aPath    = textOf("path", "")
	aContent = textOf("path or text", "")
	aName    = textOf("name", `^`+labelPattern+`$`)
	aSize    = textOf("size", sizePattern)
	anIP     = textOf("address", "")
	aMAC     = textOf("MAC", "")
	aPort    = textOf("port mapping", "")
	aBool    = &shape{kind: boolShape}
	someCPUs = between(1, 1024)
)

var manifestKeys = objectOf("manifest", []key{
	{"name", aName, "the folder's name", "The project's name, of at most 40 characters. `--project` and `VIRTSPACE_PROJECT` override it."},
	{"renamed_from", aName, "", "The project's earlier name. `up --restart` [renames](../how-to/look-after-a-vm.md#rename) what the host has under it."},
	{"pool", aText, "the `pool` setting", "The libvirt storage pool that holds the project's volumes."},
	{"network", networkKeys, "NAT on a free subnet", "The network that the workspaces share."},
	{"networks", dictOf(aName.pattern, networkKeys), "", "More networks, by name. A NIC joins one with `network: NAME`."},
	{"defaults", defaultsKeys, "", "Keys for every workspace: any but `count`, `hosts`, `depends_on`, `ports`, `renamed_from` and `adopted`."},
	{"ports", listOf(sharedPortKeys, maxPorts), "", "Ports of the host whose connections are spread over several workspaces."},
	{"workspaces", dictOf(aName.pattern, workspaceKeys), required, "The workspaces, by name."},
})

var networkKeys = objectOf("network", []key{
	{"mode", enum("nat", "isolated", "route"), "`nat`", "How the project's own network reaches the outside. Not with `use` or `bridge`."},
	{"use", aText, "", "An existing libvirt network to join instead."},
	{"bridge", aText, "", "An existing bridge on the libvirt host to join instead."},
	{"register", aBool, "`false`", "Allows adding DHCP and DNS entries to the network in `use`. `down` removes just those."},
	{"egress", enum("all", "internet-only"), "`all`; `internet-only` for `run` and `gitlab`", "`internet-only` keeps the machines off the host and the LAN; they still reach each other, DHCP and DNS. Only on the project's own network."},
	{"allow", listOf(aText, maxAllowances), "", "What `internet-only` lets through: each an address, a subnet or a name, with `:PORT` or `:FIRST-LAST` for just those TCP and UDP ports. IPv6 with a port goes in brackets. The client resolves a name."},
	{"cidr", textOf("subnet", ""), "a free subnet", "The IPv4 subnet, /16 to /30, whose first address is the gateway. Without it, the first fixed or reserved address chooses its /24. With `use` or `bridge` it states the existing subnet, /8 to /30. `none` leaves IPv4 out."},
	{"cidr6", textOf("subnet", ""), "no IPv6", "An IPv6 /64, whose first address is the gateway, or `auto` for a private one. Only on the project's own network."},
	{"dhcp", aBool, "`true`", "`false` leaves DHCP, DNS and router advertisements to somebody else's server."},
	{"mtu", between(1280, 65535), "`1500`", "The MTU of the network and of every NIC on it."},
	{"boot", choice(textOf("URL", ""), networkBootKeys), "", "What DHCP tells a machine that boots from the network. A URL is that of an iPXE script."},
	{"domain", aText, "`PROJECT.internal`", "The DNS domain of the machines."},
	{"dns", dnsKeys, "", "Extra names, and upstream servers."},
	{"reserved", listOf(textOf("address range", ""), 256), "", "Addresses that no machine gets: each an address, a range `FIRST-LAST` or a subnet. On an existing network it needs `use` and `register`."},
})

var networkBootKeys = objectOf("boot", []key{
	{"script", textOf("URL", ""), "", "The URL that iPXE gets. A BIOS machine's NIC has iPXE built in."},
	{"file", aText, "", "The file that a BIOS machine fetches by TFTP, unless there is a `script`."},
	{"uefi_file", aText, "", "The file that a UEFI machine fetches by TFTP, such as `ipxe.efi`."},
	{"tftp_root", aPath, "", "A folder on the libvirt host, which the network then serves by TFTP."},
	{"server", anIP, "", "Another TFTP server, instead of `tftp_root`."},
})

var dnsKeys = objectOf("dns", []key{
	{"records", listOf(recordKeys, maxMachines), "", "Extra names. On an existing network they need `use` and `register`, and cannot be wildcards."},
	{"forwarders", listOf(anIP, 16), "the host's resolvers", "The servers asked for all other names. Only on the project's own network."},
})

var recordKeys = objectOf("record", []key{
	{"name", aText, required, "A DNS name, which may start with `*.`. It is relative to the network's domain unless it ends with that or with a dot."},
	{"ip", anIP, required, "The answer. No machine gets this address unless it is its fixed one."},
})

var warmScopes = enum("shared")

// ownKeys say which machines exist, and make no sense as defaults.
var ownKeys = []string{"count", "hosts", "depends_on", "ports", "renamed_from", "adopted"}

var defaultsKeys = objectOf("defaults", slices.DeleteFunc(slices.Clone(workspaceKeys.keys), func(k key) bool {
	return slices.Contains(ownKeys, k.name)
}))

var workspaceKeys = objectOf("workspace", []key{
	{"image", aText, "", "A catalogue or committed image's name, an HTTP(S) URL, `oci://REGISTRY/REPOSITORY:TAG` or a path. A path has a slash, starts with `.` or `~`, or ends like an image file. Every workspace needs this, `discovery_iso` or `blank`, unless it is adopted."},
	{"discovery_iso", choice(textOf("path or URL", ""), volumeKeys), "", "An ISO that boots while the disk is blank, instead of `image`."},
	{"blank", aBool, "`false`", "Gives the machines an empty disk and no agent, instead of `image`."},
	{"sha256", aText, "", "The digest of the image or ISO as published, in hexadecimal."},
	{"count", between(0, maxMachines), "", "Makes the machines `NAME-0`, `NAME-1` and so on. Without `count` or `hosts` there is one, called `NAME`."},
	{"hosts", choice(listOf(choice(hostKeys, hostRow), maxMachines), textOf("CSV path", "")), "", "Makes a machine per row, instead of `count`."},
	{"adopted", aBool, "`false`", "Stands for a VM that [`adopt`](../how-to/look-after-a-vm.md#adopt) has brought in. It takes no defaults, and only `cpus`, `memory`, `autostart`, `running`, `depends_on`, `renamed_from`, `user`, `ssh_authorized_keys`, `agent`, `ports` and `idle_stop`."},
	{"renamed_from", aName, "", "The workspace's earlier name. Its machines keep their disks, addresses and snapshots."},
	{"running", aBool, "`true`", "`false` makes `up` keep the machines stopped. Not with `autostart`."},
	{"role", textOf("name", ""), "", "What the machines are for, such as `master` or `worker`. Inventories show it."},
	{"depends_on", listOf(aName, maxMachines), "", "Workspaces that must be ready before this one starts."},
	{"arch", enum("amd64", "arm64"), "the host's", "The guest's architecture."},
	{"accel", enum("auto", "kvm", "tcg"), "`auto`", "`auto` uses KVM where it works and emulation elsewhere; `kvm` fails instead; `tcg` always emulates."},
	{"cpus", someCPUs, "`2`", "Virtual CPUs."},
	{"memory", aSize, "`2GiB`; discovery: `8GiB`", "Memory."},
	{"disk", aSize, "`20GiB`, or the image's size if larger; discovery: `150GB`", "The size of the root disk."},
	{"disks", listOf(diskKeys, 20), "", "Data disks. Each machine gets its own."},
	{"root_disk", rootDiskKeys, "", "How an installer finds the root disk. Only with `blank` or `discovery_iso`."},
	{"boot", listOf(enum("disk", "cdrom", "network"), 3), "`[disk]`; discovery: `[disk, cdrom]`; blank: `[disk, cdrom, network]`", "What the firmware tries, in order. `cdrom` is the discovery ISO, or a BMC's virtual media."},
	{"bmc", choice(aBool, textOf("address", "")), "`false`", "Gives each machine a [Redfish service](../how-to/bare-metal.md#the-bmc), on loopback. `gateway` or an address of the host listens there instead; either may have `:PORT` for another than 7718."},
	{"user", aText, "`dev`; discovery, blank and Ignition: `core`", "The login, which has sudo."},
	{"ssh_authorized_keys", listOf(textOf("key or path", ""), 256), "", "More public keys for the login: OpenSSH keys, or files that hold them."},
	{"user_data", aContent, "", "cloud-init user-data. Not with `ignition` or `discovery_iso`."},
	{"ignition", aContent, "", "An Ignition config (JSON, spec 3) for a CoreOS or Flatcar disk image, instead of cloud-init."},
	{"agent", agentKeys, "", "What the agent does in the guest, and when the machine is ready."},
	{"installed_probe", outsideProbeKeys, "`tcp: 10250`", "Tells from outside that a node runs from its disk. Only with `discovery_iso` or `blank`."},
	{"autostart", aBool, "`false`; discovery: `true`", "Starts the machines when the host boots. The [service](../how-to/serve.md#with-the-host) does so in the order of `depends_on`."},
	{"ports", listOf(aPort, maxPorts), "", "Ports of the host that [`virtspace serve`](../how-to/serve.md#ports) passes on to the machines that are ready."},
	{"idle_stop", textOf("duration", ""), "none", "Has `virtspace serve` stop a machine that has had no login and no connection for this long. A connection to one of its ports starts it again. It needs the agent."},
	{"warm", choice(aBool, warmScopes), "`false`", "Restores new machines from a template that is booted once. A template with `user_data` serves one project, unless this is `shared`."},
	{"standby", between(0, maxStandby), "`0`", "Keeps this many clean VMs running for [jobs](../how-to/ci-runners.md#keep-vms-standing-by) to take. It implies `warm: true`."},
	{"ttl", textOf("duration", ""), "none", "Lets `gc --expired` and `virtspace serve` remove the machines this long after the last `up`."},
	{"firmware", enum("bios", "uefi"), "`bios`; arm64: `uefi`", "What the guest boots with."},
	{"secure_boot", aBool, "`false`", "Turns Secure Boot on, and implies `uefi`."},
	{"tpm", aBool, "`false`", "Adds an emulated TPM."},
	{"nested", aBool, "`false`", "Requires KVM, and that the login can open the guest's `/dev/kvm`. Not with `accel: tcg`."},
	{"nics", listOf(nicKeys, 16), "one on the project's network", "Network cards."},
	{"mounts", listOf(mountKeys, 16), "", "Folders of the libvirt host, shared through virtiofs."},
	{"pci", listOf(textOf("PCI address", ""), 16), "", "Host devices to pass through, such as `0000:01:00.0`. Only for a single machine."},
	{"usb", listOf(textOf("USB id", ""), 16), "", "Host devices to pass through, as `VENDOR:PRODUCT`, such as `1d6b:0002`. Only for a single machine."},
	{"graphics", choice(aBool, graphicsTypes, graphicsKeys), "`false`; discovery and blank: `true`", "A display. `true` is VNC on loopback."},
	{"domain_xml", aContent, "", "A libvirt `<domain>` element to merge into the generated one."},
})

var sharedPortKeys = objectOf("port", []key{
	{"port", aPort, required, "As an item of a workspace's `ports`."},
	{"to", listOf(aName, maxMachines), required, "The workspaces whose machines share its connections."},
})

var volumeKeys = objectOf("volume", []key{
	{"pool", aText, required, "The storage pool that holds the ISO."},
	{"volume", aText, required, "The ISO's volume, which is left unchanged."},
})

var hostKeys = objectOf("host", []key{
	{"name", textOf("name", ""), required, "The machine's name; capitals become lower case."},
	{"ip", anIP, "chosen", "The IPv4 address of its first NIC."},
	{"ip6", anIP, "chosen", "The IPv6 address of its first NIC."},
	{"mac", aMAC, "chosen", "The MAC of its first NIC."},
	{"cpus", someCPUs, "the workspace's", "Its virtual CPUs."},
	{"memory", aSize, "the workspace's", "Its memory."},
	{"disk", aSize, "the workspace's", "The size of its root disk."},
	{"role", textOf("name", ""), "the workspace's", "What it is for."},
})

var hostRow = &shape{kind: listShape, name: "`[ip, mac, name]`", item: aText, least: 3, most: 3}

var (
	busKey = key{"bus", enum("virtio", "scsi", "sata", "nvme"), "`virtio`; with `wwn`: `scsi`", "How it is attached. `nvme` takes libvirt 11.5 or later."}
	wwnKey = key{"wwn", aText, "", "Its World Wide Name, of 16 hexadecimal digits. Only on `scsi` or `sata`."}
)

var rootDiskKeys = objectOf("root_disk", []key{busKey, {"serial", aText, "`vs-root`", "As a data disk's."}, wwnKey})

var diskKeys = objectOf("disk", []key{
	{"name", aName, required, "Unique in the workspace."},
	{"size", aSize, required, "The disk's size."},
	{"serial", aText, "the name", "Shown in the guest as `/dev/disk/by-id/virtio-SERIAL`: at most 20 letters, digits, `.`, `_` or `-`, and not starting with `vs-`."},
	busKey,
	wwnKey,
	{"renamed_from", aName, "", "The disk's earlier name. It keeps its data, and the serial that the guest knows."},
	{"keep", aBool, "`false`", "Makes the disk outlive `down` and `up --replace`."},
})

var agentKeys = objectOf("agent", []key{
	{"enabled", aBool, "`true`; adopted: `false`", "`false` adds no agent and waits for none. It rules out `env`, `startup_script` and `ready`."},
	{"env", dictOf(variablePattern, aValue), "", "Variables for the startup script, probes, `exec` and `ssh`."},
	{"startup_script", aText, "", "A script that runs on every boot, once cloud-init is done."},
	{"ready", listOf(probeKeys, 64), "", "Checks that must all pass in the guest before it is ready."},
	{"timeout", textOf("duration", ""), "`10m`", "How long to wait for ready, such as `90s` or `1h30m`."},
})

var aValue = choice(aText, oneKeyOf("secret", []key{
	{"from_env", textOf("variable", variablePattern), "", "A variable in the environment of `virtspace`."},
	{"from_file", aPath, "", "A text file. It loses its byte order mark and one trailing line end."},
}))

var probeKeys = oneKeyOf("probe", []key{
	{"tcp", textOf("port", ""), "", "`PORT` of the machine itself, or `HOST:PORT`, accepts a connection."},
	{"http", textOf("URL", ""), "", "A GET is answered with a status from 200 to 399."},
	{"command", aText, "", "A shell command exits with 0."},
})

var outsideProbeKeys = oneKeyOf("installed_probe", probeKeys.keys[:2])

var nicKeys = objectOf("nic", []key{
	{"network", aText, "the project's", "A name under `networks`, or else an existing libvirt network."},
	{"bridge", aText, "", "A bridge on the libvirt host to join, instead of `network`."},
	{"mac", aMAC, "chosen", "A fixed MAC. Only for a single machine."},
	{"ip", anIP, "DHCP", "A fixed IPv4 address, with its prefix length on a bridge: `192.168.1.20/24`. Only for a single machine."},
	{"ip6", anIP, "chosen", "A fixed IPv6 address, on a network with `cidr6`. Only for a single machine."},
	{"gateway", anIP, "", "The default route. It needs a fixed address."},
	{"dns", listOf(anIP, 16), "", "Name servers."},
	{"vlan", between(1, 4094), "", "The VLAN id."},
	{"mtu", between(576, 65535), "", "The MTU."},
})

var mountKeys = objectOf("mount", []key{
	{"source", aPath, required, "The folder on the libvirt host. Write an absolute path when that host is remote."},
	{"target", aPath, required, "An absolute path in the guest."},
	{"read_only", aBool, "`false`", "Mounts it read-only."},
})

var graphicsTypes = enum("vnc", "spice")

var graphicsKeys = objectOf("graphics", []key{
	{"type", graphicsTypes, "`vnc`", "The protocol."},
	{"listen", anIP, "`127.0.0.1`", "An address of the libvirt host. Any but loopback needs `password` or `insecure`."},
	{"port", between(5900, 65535), "chosen", "A fixed port. Only for a single machine."},
	{"password", aValue, "", "The display's password; for VNC, at most 8 characters."},
	{"insecure", aBool, "`false`", "Allows listening beyond loopback without a password."},
})
