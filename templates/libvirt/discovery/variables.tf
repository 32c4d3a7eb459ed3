variable "iso_path" {
  description = "The discovery ISO on the host."
  type        = string
}

variable "blank_path" {
  description = "An empty qcow2 base on the host, from the images module. Another path rebuilds every worker."
  type        = string
}

variable "machines" {
  description = "The workers, by name. The README explains each attribute."
  type = map(object({
    name = optional(string)
    nics = optional(list(object({
      mac     = optional(string)
      network = optional(string)
      bridge  = optional(string)
      mtu     = optional(number)
      filter  = optional(object({ name = string, parameters = map(list(string)) }))
    })), [{}])
    running       = optional(bool, true)
    volume_prefix = optional(string)
    metadata      = optional(string, "")
    agent         = optional(object({ tools_path = string, settings_file = string }))
  }))
}

variable "project" {
  description = "What the names of domains and volumes start with."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9][a-z0-9-]*$", var.project))
    error_message = "The project's name takes lower-case letters, digits and dashes."
  }
}

variable "pool" {
  description = "The name of an existing storage pool of type dir, fs or netfs."
  type        = string
  default     = "default"
}

variable "network" {
  description = "The network module's output, or { name = … } for an existing network. NICs that name no network or bridge go there."
  type        = object({ name = string, id = optional(string) })
  default     = null
}

variable "hardware" {
  description = "The virtual hardware of each machine. The machine module has the defaults and the checks."
  type = object({
    type        = optional(string)
    arch        = optional(string)
    cpu         = optional(object({ mode = string, model = optional(string) }))
    cpus        = optional(number)
    memory_mib  = optional(number)
    disk_bytes  = optional(number)
    firmware    = optional(string)
    secure_boot = optional(bool)
    tpm         = optional(bool)
    autostart   = optional(bool)
    log_in_pool = optional(bool)
    disks = optional(list(object({
      name   = string
      bytes  = number
      serial = optional(string)
      keep   = optional(bool)
      key    = optional(string)
      volume = optional(string)
      pool   = optional(string)
      origin = optional(string)
    })))
    mounts  = optional(list(object({ source = string, tag = string, read_only = optional(bool) })))
    pci     = optional(list(object({ domain = number, bus = number, slot = number, function = number })))
    usb     = optional(list(object({ vendor = string, product = string })))
    display = optional(object({ type = string, listen = optional(string), port = optional(number) }))
  })
  default = {}
}

variable "display_password" {
  description = "The password of hardware.display."
  type        = string
  default     = null
  sensitive   = true
}

variable "stop_timeout" {
  description = "The seconds that a guest has to shut down before a change or a destroy fails, or with force_stop cuts its power."
  type        = number
  default     = 120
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
