output "network" {
  description = "The name and id, for the network input of the workspace and discovery modules."
  value       = { name = libvirt_network.this.name, id = libvirt_network.this.id }
  depends_on  = [virtspace_network_entries.this]
}

output "gateway" {
  description = "The host's address on the network: IPv4, unless it has only IPv6."
  value       = try(cidrhost(coalesce(var.cidr, var.cidr6), 1), null)
}
