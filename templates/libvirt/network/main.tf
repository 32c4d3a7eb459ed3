# A private network with DHCP and DNS.

locals {
  prefix = tonumber(split("/", var.cidr)[1])
}

# The provider accepts an edit to a network and never sends it to libvirt, so
# any change makes the network anew. Machines that were given its id restart,
# which plugs them in again.
resource "terraform_data" "settings" {
  triggers_replace = sha256(jsonencode([
    var.cidr, var.mode, var.domain, var.bridge, var.reservations, var.dynamic_range,
    var.dns_hosts, var.dns_forwarders, var.dnsmasq_options, var.metadata,
  ]))
}

resource "libvirt_network" "this" {
  name      = var.name
  autostart = true
  forward   = var.mode == "isolated" ? null : { mode = var.mode }
  mac       = var.bridge.mac == null ? null : { address = var.bridge.mac }
  domain    = var.domain == null ? null : { name = var.domain, local_only = "yes" }

  # The provider fails unless this is spelled, and indented, as libvirt prints it.
  metadata = var.metadata == null ? null : { xml = "\n    ${replace(var.metadata, "/></[^>]+>$/", "/>")}\n  " }

  # With STP, a new port would drop the guest's first seconds of traffic.
  bridge = { name = var.bridge.name, stp = "off" }

  dns = {
    forwarders = [for address in var.dns_forwarders : { addr = address }]
    host       = [for ip, names in var.dns_hosts : { ip = ip, hostnames = [for name in names : { hostname = name }] }]
  }

  ips = [{
    address = cidrhost(var.cidr, 1)
    prefix  = local.prefix
    # libvirt makes reverse zones of whole octets only.
    local_ptr = local.prefix % 8 == 0 ? "yes" : null
    dhcp = {
      hosts  = var.reservations
      ranges = var.dynamic_range[*]
    }
  }]

  dnsmasq_options = length(var.dnsmasq_options) == 0 ? null : { option = [for line in var.dnsmasq_options : { value = line }] }

  lifecycle {
    replace_triggered_by = [terraform_data.settings]
  }
}
