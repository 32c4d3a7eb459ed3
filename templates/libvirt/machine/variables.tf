variable "name" {
  description = "libvirt's name for the domain."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]*$", var.name))
    error_message = "A machine's name takes letters, digits, dots, dashes and underscores."
  }
}

variable "pool" {
  description = "The name of a storage pool of type dir, fs or netfs."
  type        = string
}

variable "volume_prefix" {
  description = "What the names of the machine's volumes start with. A new one rebuilds the machine."
  type        = string
}

variable "base" {
  description = "The base of the root disk. Another path rebuilds the machine."
  type        = object({ path = string, format = string })

  validation {
    condition     = contains(["qcow2", "raw"], var.base.format)
    error_message = "An image's format is qcow2 or raw."
  }
}

variable "first_boot" {
  description = "What sets the machine up: the file of a NoCloud seed or of an Ignition config, or the host's path of a discovery ISO."
  type        = object({ kind = string, source = string })

  validation {
    condition     = contains(["cloud-init", "ignition", "discovery"], var.first_boot.kind)
    error_message = "The kind is cloud-init, ignition or discovery."
  }
}

variable "agent" {
  description = "The host's path of the tools ISO, and the file with the agent's settings. Without it the machine has no agent."
  type        = object({ tools_path = string, settings_file = string })
  default     = null
}

variable "hardware" {
  description = "The virtual hardware. The README explains each attribute."
  type = object({
    type        = optional(string, "kvm")
    arch        = optional(string, "x86_64")
    cpu         = optional(object({ mode = string, model = optional(string) }))
    cpus        = optional(number, 2)
    memory_mib  = optional(number, 2048)
    disk_bytes  = optional(number, 21474836480)
    firmware    = optional(string, "bios")
    secure_boot = optional(bool, false)
    tpm         = optional(bool, false)
    autostart   = optional(bool, false)
    log_in_pool = optional(bool, false)
    disks = optional(list(object({
      name   = string
      bytes  = number
      serial = optional(string)
      keep   = optional(bool, false)
      key    = optional(string)
      volume = optional(string)
      pool   = optional(string)
      origin = optional(string)
    })), [])
    mounts  = optional(list(object({ source = string, tag = string, read_only = optional(bool, false) })), [])
    pci     = optional(list(object({ domain = number, bus = number, slot = number, function = number })), [])
    usb     = optional(list(object({ vendor = string, product = string })), [])
    display = optional(object({ type = string, listen = optional(string, "127.0.0.1"), port = optional(number) }))
  })

  validation {
    condition     = contains(["kvm", "qemu"], var.hardware.type)
    error_message = "hardware.type is kvm, or qemu for emulation."
  }

  validation {
    condition     = contains(["x86_64 bios", "x86_64 uefi", "aarch64 uefi"], "${var.hardware.arch} ${var.hardware.firmware}")
    error_message = "hardware.arch and firmware are x86_64 with bios or uefi, or aarch64 with uefi."
  }

  validation {
    condition     = !var.hardware.secure_boot || var.hardware.firmware == "uefi"
    error_message = "hardware.secure_boot needs firmware = \"uefi\"."
  }

  validation {
    condition     = alltrue([for n in [var.hardware.cpus, var.hardware.memory_mib] : n >= 1 && n % 1 == 0])
    error_message = "hardware.cpus and memory_mib are whole numbers above zero."
  }

  validation {
    condition     = alltrue([for n in concat([var.hardware.disk_bytes], var.hardware.disks[*].bytes) : n > 0 && n % 1024 == 0])
    error_message = "A disk's size is a positive multiple of 1024 bytes."
  }

  validation {
    condition     = length(distinct([for disk in var.hardware.disks : disk.name if can(regex("^[a-z0-9-]+$", disk.name))])) == length(var.hardware.disks)
    error_message = "Each of hardware.disks needs a name of its own, of lower-case letters, digits and dashes."
  }

  validation {
    condition     = alltrue([for display in var.hardware.display[*] : contains(["vnc", "spice"], display.type)])
    error_message = "hardware.display.type is vnc or spice."
  }
}

variable "display_password" {
  description = "The password of hardware.display."
  type        = string
  default     = null
  sensitive   = true
}

variable "network" {
  description = "Where NICs go that name no network or bridge. A new id restarts the machine."
  type        = object({ name = string, id = optional(string, "") })
  default     = null
}

variable "nics" {
  description = "The network cards. An MTU is only for jumbo frames."
  type = list(object({
    mac     = optional(string)
    network = optional(string)
    bridge  = optional(string)
    mtu     = optional(number)
    filter  = optional(object({ name = string, parameters = map(list(string)) }))
  }))

  validation {
    condition     = alltrue([for nic in var.nics : nic.mac == null || can(regex("^([0-9a-f]{2}:){5}[0-9a-f]{2}$", nic.mac))])
    error_message = "Write a MAC in lower case, with colons."
  }

  validation {
    condition     = alltrue([for nic in var.nics : nic.network == null || nic.bridge == null])
    error_message = "A NIC is on a network or on a bridge, not on both."
  }
}

variable "running" {
  description = "Whether the machine runs. Any other state is drift."
  type        = bool
  default     = true
}

variable "metadata" {
  description = "XML for the domain's <metadata>."
  type        = string
  default     = ""
}

variable "stop_timeout" {
  description = "The seconds that a guest has to shut down before a change or a destroy fails, or with force_stop cuts its power."
  type        = number
  default     = 120

  validation {
    condition     = var.stop_timeout >= 1 && var.stop_timeout % 1 == 0
    error_message = "stop_timeout is a whole number of seconds above zero."
  }
}

variable "force_stop" {
  description = "Cut the power after stop_timeout, which may damage a disk that stays."
  type        = bool
  default     = false
}

variable "manage_power" {
  description = "Whether an apply starts and stops machines as `running` says. If not, it only shuts one down to change or remove it."
  type        = bool
  default     = true
}

variable "ip_timeout" {
  description = "The seconds to wait for a DHCP lease, where no reservation tells a machine's address."
  type        = number
  default     = 300
}
