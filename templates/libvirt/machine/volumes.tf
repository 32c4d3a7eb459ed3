# The libvirt provider cannot change a volume, nor leave one behind. So the
# virtspace provider grows the root disk, and has the data disks.

locals {
  private = { permissions = { mode = "0600" } }
  qcow2   = merge(local.private, { format = { type = "qcow2" }, compat = "1.1" })
}

# An overlay is of no use on another base, and must be gone before its own is.
resource "terraform_data" "base" {
  triggers_replace = var.base.path
}

resource "libvirt_volume" "root" {
  name          = "${var.volume_prefix}.root.qcow2"
  pool          = var.pool
  capacity      = var.hardware.disk_bytes
  target        = local.qcow2
  backing_store = { path = var.base.path, format = { type = var.base.format } }

  lifecycle {
    ignore_changes       = [capacity]
    replace_triggered_by = [terraform_data.base]
  }
}

resource "virtspace_disk_size" "root" {
  name  = basename(libvirt_volume.root.path)
  pool  = var.pool
  bytes = var.hardware.disk_bytes
}

resource "virtspace_disk" "data" {
  for_each = { for disk in var.hardware.disks : coalesce(disk.key, disk.name) => disk }

  name   = coalesce(each.value.volume, "${var.volume_prefix}.data-${each.key}.qcow2")
  pool   = coalesce(each.value.pool, var.pool)
  bytes  = each.value.bytes
  keep   = each.value.keep
  origin = each.value.origin
}

moved {
  from = libvirt_volume.data
  to   = virtspace_disk.data
}

# It is read at the first boot, so it changes only with the root disk.
resource "libvirt_volume" "seed" {
  count = var.first_boot.kind == "discovery" ? 0 : 1

  name   = "${var.volume_prefix}.seed.${var.first_boot.kind == "ignition" ? "ign" : "iso"}"
  pool   = var.pool
  create = { content = { url = var.first_boot.source } }
  target = local.private

  lifecycle {
    ignore_changes       = [create]
    replace_triggered_by = [libvirt_volume.root.id]
  }
}

# Only this digest reaches the state, not the secrets in the file.
resource "terraform_data" "settings" {
  triggers_replace = var.agent == null ? "" : filesha256(var.agent.settings_file)
}

resource "libvirt_volume" "settings" {
  count = var.agent == null ? 0 : 1

  name   = "${var.volume_prefix}.settings.raw"
  pool   = var.pool
  create = { content = { url = var.agent.settings_file } }
  target = local.private

  lifecycle {
    ignore_changes       = [create]
    replace_triggered_by = [terraform_data.settings]
  }
}

# libvirt writes the file anew at each start. As a volume it goes with the machine.
resource "libvirt_volume" "console" {
  count = var.hardware.log_in_pool ? 1 : 0

  name     = "${var.volume_prefix}.console.log"
  pool     = var.pool
  capacity = 0

  lifecycle {
    ignore_changes = [capacity]
  }
}
