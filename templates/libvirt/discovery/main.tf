# Workers that boot a discovery ISO beside an empty disk, and boot that disk
# once an installer has filled it.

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

  base       = { path = var.blank_path, format = "qcow2" }
  first_boot = { kind = "discovery", source = var.iso_path }
}
