# One domain with its volumes. The workspace and discovery modules call this.

locals {
  hardware = var.hardware
  arm      = var.hardware.arch == "aarch64"
  kind     = var.first_boot.kind
  seed     = one(libvirt_volume.seed[*].path)
  secure   = var.hardware.secure_boot ? "yes" : "no"

  cpu = coalesce(var.hardware.cpu, (
    var.hardware.type == "kvm" ? { mode = "host-passthrough", model = null } :
    local.arm ? { mode = "custom", model = "cortex-a72" } : { mode = "maximum", model = null }
  ))

  # A network or settings volume that is made anew keeps its name. Naming what
  # differs here restarts the machine, which then uses the new one.
  links = format("<links xmlns=\"https://virtspace.dev/xmlns/terraform\" network=\"%s\" settings=\"%s\"/>",
    var.network == null ? "" : var.network.id, terraform_data.settings.id
  )

  # Before 9.2, libvirt drops os.firmware from a domain while it runs. The provider
  # then fails the apply, and plans a change forever. It reads back all but the
  # metadata, so the attribute goes into an <os> after that, where libvirt finds it too.
  firmware = var.hardware.firmware == "uefi" ? "</metadata><os firmware=\"efi\"/><metadata>" : ""
}

resource "libvirt_domain" "this" {
  name        = var.name
  type        = local.hardware.type
  metadata    = { xml = "${var.metadata}${local.links}${local.firmware}" }
  vcpu        = local.hardware.cpus
  cpu         = local.cpu
  memory      = local.hardware.memory_mib * 1024
  memory_unit = "KiB"
  clock       = { offset = "utc" }
  on_reboot   = "restart"
  autostart   = local.hardware.autostart

  # An update of a domain that this provider starts ends in an error, so virtspace_power does.
  running = false

  # These are for a guest that virtspace_power has not shut down. An update cuts
  # the power at its timeout and cannot fail instead, so that comes after ten years.
  update  = { shutdown = { timeout = 315360000 } }
  destroy = { shutdown = { timeout = 120 } }

  os = {
    type         = "hvm"
    type_arch    = local.hardware.arch
    type_machine = local.arm ? "virt" : "q35"
    bios         = local.hardware.firmware == "bios" ? { use_serial = "yes" } : null
    sm_bios      = local.kind == "cloud-init" ? { mode = "sysinfo" } : null
    firmware_info = local.hardware.firmware == "bios" ? null : {
      features = [for name in ["enrolled-keys", "secure-boot"] : { name = name, enabled = local.secure }]
    }
  }

  features = {
    acpi = true
    apic = local.arm ? null : {}
    smm  = local.hardware.secure_boot && !local.arm ? { state = "on" } : null
  }

  sys_info = local.kind == "discovery" ? null : [{
    # Without the hint, cloud-init may look for a cloud's metadata service.
    # Without the mode, it would run user-data before the network is up.
    smbios = local.kind == "cloud-init" ? { system = { entry = [{ name = "serial", value = "ds=nocloud;dsmode=net" }] } } : null
    fw_cfg = local.kind == "cloud-init" ? null : {
      entry = [for name in ["opt/com.coreos/config", "opt/org.flatcar-linux/config"] : { name = name, file = local.seed, value = "" }]
    }
  }]

  # virtiofsd maps the guest's memory.
  memory_backing = length(local.hardware.mounts) == 0 ? null : {
    memory_source = { type = "memfd" }
    memory_access = { mode = "shared" }
  }

  devices = local.devices

  depends_on = [virtspace_disk_size.root]

  lifecycle {
    # A new one would cost the UEFI variables and the TPM's state. virtspace_power renames it.
    ignore_changes       = [name]
    replace_triggered_by = [libvirt_volume.root.id]

    precondition {
      condition     = var.network != null || alltrue([for nic in var.nics : nic.network != null || nic.bridge != null])
      error_message = "A NIC of ${var.name} is plugged into nothing: set the module's network, or the NIC's network or bridge."
    }
  }
}

# It is destroyed before any change to the domain, which shuts the guest down, and made again after it.
resource "virtspace_power" "this" {
  domain       = libvirt_domain.this.uuid
  name         = var.name
  running      = var.manage_power ? var.running : null
  stop_timeout = var.stop_timeout
  force_stop   = var.force_stop
  ip_timeout   = var.ip_timeout

  lifecycle {
    replace_triggered_by = [libvirt_domain.this]
  }
}
