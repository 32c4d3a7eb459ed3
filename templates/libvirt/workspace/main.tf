# Machines that boot an overlay of a cloud image, and are set up by cloud-init
# or Ignition.

# The provider keeps this ISO in the temporary folder. Once that is cleared a
# plan makes it anew, which touches no machine. seed_file has no such noise.
resource "libvirt_cloudinit_disk" "seed" {
  for_each = toset([for name, machine in var.machines : name if machine.seed_file == null && machine.ignition_file == null])

  name      = "${var.project}.${each.key}"
  user_data = var.machines[each.key].user_data
  meta_data = yamlencode({ instance-id = "${var.project}.${each.key}", local-hostname = each.key })
}

module "machine" {
  source   = "../machine"
  for_each = var.machines

  name             = "${var.project}.${coalesce(each.value.name, each.key)}"
  volume_prefix    = coalesce(each.value.volume_prefix, "${var.project}.${each.key}")
  pool             = var.pool
  network          = var.network
  hardware         = var.hardware
  display_password = var.display_password
  stop_timeout     = var.stop_timeout
  force_stop       = var.force_stop
  manage_power     = var.manage_power
  ip_timeout       = var.ip_timeout
  nics             = each.value.nics
  running          = each.value.running
  metadata         = each.value.metadata
  agent            = each.value.agent

  base = var.image
  first_boot = {
    kind   = each.value.ignition_file == null ? "cloud-init" : "ignition"
    source = try(coalesce(each.value.ignition_file, each.value.seed_file), libvirt_cloudinit_disk.seed[each.key].path)
  }
}
