output "machine" {
  description = "The domain's name and UUID, the address of its first NIC, and a revision that is new whenever an apply may have started it."
  value = {
    name     = var.name
    uuid     = libvirt_domain.this.uuid
    ip       = virtspace_power.this.ip
    revision = virtspace_power.this.revision
  }
}
