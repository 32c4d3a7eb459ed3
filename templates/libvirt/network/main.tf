# A private network with DHCP and DNS.

locals {
  ipv4 = [for cidr in var.cidr[*] : {
    address = cidrhost(cidr, 1)
    prefix  = tonumber(split("/", cidr)[1])
    # libvirt makes reverse zones of whole octets only.
    local_ptr = tonumber(split("/", cidr)[1]) % 8 == 0 && var.dhcp ? "yes" : null
    tftp      = var.tftp_root == null ? null : { root = var.tftp_root }
    dhcp      = var.dhcp && var.dynamic_range != null ? { ranges = [var.dynamic_range] } : null
  }]

  # The range is for firmware, and for a guest whose DUID is not yet made of its MAC.
  ipv6 = [for cidr in var.cidr6[*] : {
    family    = "ipv6"
    address   = cidrhost(cidr, 1)
    prefix    = 64
    local_ptr = var.dhcp ? "yes" : null
    dhcp      = var.dhcp ? { ranges = [{ start = cidrhost(cidr, 4294901761), end = cidrhost(cidr, 4294905856) }] } : null
  }]

  resolver = { forwarders = var.dns_forwarders, options = var.dnsmasq_options }
  # Only a network that virtspace has named can restart under its guests.
  exported = can(regex("virtspace.dev/xmlns/network", var.metadata))
}

# The libvirt provider accepts an edit to a network and never sends it to libvirt, so
# any change makes the network anew. Machines that were given its id restart,
# which plugs them in again.
resource "terraform_data" "settings" {
  triggers_replace = sha256(jsonencode([
    var.cidr, var.cidr6, var.mode, var.domain, var.bridge, var.dhcp, var.dynamic_range,
    var.mtu, var.tftp_root, local.exported ? null : local.resolver, var.metadata,
  ]))
}

resource "libvirt_network" "this" {
  name      = var.name
  autostart = true
  forward   = var.mode == "isolated" ? null : { mode = var.mode, nat = var.mode == "nat" && var.cidr6 != null ? { ipv6 = "yes" } : null }
  mtu       = var.mtu == null ? null : { size = var.mtu }
  mac       = var.bridge.mac == null ? null : { address = var.bridge.mac }
  domain    = var.domain == null ? null : { name = var.domain, local_only = "yes" }

  # The provider fails unless this is spelled, and indented, as libvirt prints it.
  metadata = var.metadata == null ? null : { xml = "\n    ${replace(var.metadata, "/></[^>]+>$/", "/>")}\n  " }

  # With STP, a new port would drop the guest's first seconds of traffic.
  bridge = { name = var.bridge.name, stp = "off" }

  dns = {
    enable     = var.dhcp ? null : "no"
    forwarders = [for address in var.dns_forwarders : { addr = address }]
  }

  ips = flatten([local.ipv4, local.ipv6])

  dnsmasq_options = length(var.dnsmasq_options) == 0 ? null : { option = [for line in var.dnsmasq_options : { value = line }] }

  lifecycle {
    replace_triggered_by = [terraform_data.settings]
    ignore_changes       = [dns, dnsmasq_options]
  }
}

# These change while the guests run.
resource "virtspace_network_entries" "this" {
  network  = libvirt_network.this.name
  static   = var.static_addresses
  resolver = local.exported && var.dhcp ? local.resolver : null
  entries = [for entry in concat(
    [for r in concat(var.reservations, var.reservations6) : { mac = r.mac, ip = r.ip, names = compact([r.name]) }],
    [for ip, names in var.dns_hosts : { mac = null, ip = ip, names = names }],
  ) : entry if var.dhcp]

  lifecycle {
    replace_triggered_by = [libvirt_network.this.id]
  }
}
