locals {
  # virtspace knows the devices that it manages by this.
  alias   = "ua-virtspace-"
  letters = split("", "abcdefghijklmnopqrstuvwxyz")

  virtio_disks = concat(
    [{ path = libvirt_volume.root.path, serial = "vs-root", alias = "root", writable = true }],
    [for disk in local.hardware.disks : {
      path = virtspace_disk.data[coalesce(disk.key, disk.name)].path, serial = coalesce(disk.serial, disk.name), alias = "disk-${disk.name}", writable = true
    }],
    local.kind == "cloud-init" ? [{ path = local.seed, serial = "vs-seed", alias = "seed", writable = false }] : [],
    var.agent == null ? [] : [
      { path = var.agent.tools_path, serial = "vs-tools", alias = "tools", writable = false },
      { path = one(libvirt_volume.settings[*].path), serial = "vs-settings", alias = "settings", writable = false },
    ],
  )

  # Disks name a file and not a volume, whose backing chain AppArmor would miss.
  disks = [for i, disk in local.virtio_disks : {
    device = "disk"
    source = { file = { file = disk.path } }
    target = { bus = "virtio", dev = "vd${i < 26 ? "" : local.letters[floor(i / 26) - 1]}${local.letters[i % 26]}" }
    serial = disk.serial
    alias  = { name = "${local.alias}${disk.alias}" }
    boot   = i == 0 ? { order = 1 } : null
    driver = {
      name    = "qemu"
      type    = disk.writable ? "qcow2" : "raw"
      discard = disk.writable ? "unmap" : null
      # The guest pauses when the host's disk is full, so that nothing is lost.
      error_policy = disk.writable ? "enospace" : null
    }
    read_only = disk.writable ? null : true
  }]

  # The firmware passes over the blank disk, and boots it once it is installed.
  installer = [for kind in [local.kind] : {
    device    = "cdrom"
    source    = { file = { file = var.first_boot.source } }
    target    = { bus = local.arm ? "scsi" : "sata", dev = "sda" }
    alias     = { name = "${local.alias}installer" }
    boot      = { order = 2 }
    driver    = { name = "qemu", type = "raw" }
    read_only = true
  } if kind == "discovery"]

  # SELinux lets no log be written among images.
  console_log = { file = coalesce(one(libvirt_volume.console[*].path), "/var/log/libvirt/${var.volume_prefix}.console.log"), append = "off" }

  # The agent has the second virtio console: systemd runs a getty on the first.
  agent_consoles = [for alias in [null, { name = "${local.alias}agent" }] : {
    target = { type = "virtio" }
    alias  = alias
  } if var.agent != null]

  displays = local.hardware.display[*]
  screens = [for display in local.displays : {
    listen = display.listen, port = display.port, auto_port = display.port == null, passwd = var.display_password
  }]

  devices = {
    disks       = concat(local.disks, local.installer)
    serials     = [{ log = local.console_log }]
    consoles    = concat([{ target = { type = "serial" }, log = local.console_log }], local.agent_consoles)
    mem_balloon = { model = "virtio" }
    rngs        = [{ model = "virtio", backend = { random = "/dev/urandom" } }]

    interfaces = [for i, nic in var.nics : {
      mac = nic.mac == null ? null : { address = nic.mac }
      source = {
        bridge  = nic.bridge == null ? null : { bridge = nic.bridge }
        network = nic.bridge == null ? { network = try(coalesce(nic.network), var.network.name, null) } : null
      }
      model = { type = "virtio" }
      mtu   = nic.mtu == null ? null : { size = nic.mtu }
      alias = { name = "${local.alias}nic-${i}" }
      # Nothing boots from the network, and the ROM is a package that a host may lack.
      rom = { enabled = "no" }
      # libvirt lists the parameters by name, as this does.
      filter_ref = nic.filter == null ? null : {
        filter     = nic.filter.name
        parameters = flatten([for name, values in nic.filter.parameters : [for value in values : { name = name, value = value }]])
      }
    }]

    controllers = concat(
      local.arm && local.kind == "discovery" ? [{ type = "scsi", model = "virtio-scsi" }] : [],
      # Probing for USB costs boot time.
      [{ type = "usb", model = length(local.hardware.usb) + length(local.displays) > 0 ? "qemu-xhci" : "none" }],
    )

    filesystems = [for mount in local.hardware.mounts : {
      access_mode = "passthrough"
      driver      = { type = "virtiofs" }
      source      = { mount = { dir = mount.source } }
      target      = { dir = mount.tag }
      alias       = { name = "${local.alias}${mount.tag}" }
      read_only   = mount.read_only ? true : null
    }]

    tpms = !local.hardware.tpm ? [] : [{ model = local.arm ? "tpm-tis" : "tpm-crb", backend = { emulator = { version = "2.0" } } }]

    hostdevs = concat(
      [for i, address in local.hardware.pci : {
        managed    = true
        subsys_pci = { source = { address = address } }
        alias      = { name = "${local.alias}pci-${i}" }
      }],
      [for i, id in local.hardware.usb : {
        managed    = true
        subsys_usb = { source = { vendor = { id = id.vendor }, product = { id = id.product } } }
        alias      = { name = "${local.alias}usb-${i}" }
      }],
    )

    # Without a card, the GRUB of Debian's images resets the machine in a loop.
    videos = [{ model = { type = local.arm ? "virtio" : "vga", primary = "yes", heads = 1, vram = local.arm ? null : 16384 } }]

    graphics = [for i, display in local.displays : { (display.type) = local.screens[i] }]
    inputs   = [for type in(local.arm ? ["tablet", "keyboard"] : ["tablet"]) : { type = type, bus = "usb" } if length(local.displays) > 0]
  }
}
