output "network" {
  description = "The name and id, for the network input of the workspace and discovery modules."
  value       = { name = libvirt_network.this.name, id = libvirt_network.this.id }
}

output "gateway" {
  description = "The host's address on the network."
  value       = cidrhost(var.cidr, 1)
}
