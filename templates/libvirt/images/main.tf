# Volumes that several machines read: base images, ISOs and empty bases.

resource "libvirt_volume" "upload" {
  for_each = var.uploads

  name   = each.key
  pool   = var.pool
  create = { content = { url = each.value } }
  target = { permissions = { mode = "0600" } }

  # A base must never change under its overlays.
  lifecycle {
    ignore_changes = [create]
  }
}

resource "libvirt_volume" "blank" {
  for_each = var.blanks

  name     = each.key
  pool     = var.pool
  capacity = each.value
  target   = { format = { type = "qcow2" }, compat = "1.1", permissions = { mode = "0600" } }
}
