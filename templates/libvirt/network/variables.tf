variable "name" {
  description = "libvirt's name for the network."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9._-]*$", var.name))
    error_message = "The name takes letters, digits, dots, dashes and underscores."
  }
}

variable "cidr" {
  description = "The IPv4 subnet. The host takes its first address."
  type        = string
  default     = null

  validation {
    condition     = var.cidr == null || can(cidrnetmask(var.cidr)) && can(cidrhost(var.cidr, 3))
    error_message = "Write an IPv4 subnet of /30 or larger, such as 10.77.0.0/24."
  }
}

variable "cidr6" {
  description = "The IPv6 subnet. The host takes its first address."
  type        = string
  default     = null

  validation {
    condition     = var.cidr6 == null || can(regex(":.*/64$", var.cidr6)) && can(cidrhost(var.cidr6, 1))
    error_message = "Write an IPv6 subnet of /64, such as fd00:77::/64."
  }
}

variable "dhcp" {
  description = "Whether libvirt serves DHCP, DNS and router advertisements there."
  type        = bool
  default     = true
}

variable "mtu" {
  description = "The MTU, if it is not 1500."
  type        = number
  default     = null
}

variable "tftp_root" {
  description = "A folder on the host to serve by TFTP over IPv4."
  type        = string
  default     = null
}

variable "mode" {
  description = "How guests reach the outside: nat, route or isolated."
  type        = string
  default     = "nat"

  validation {
    condition     = contains(["nat", "route", "isolated"], var.mode)
    error_message = "The mode is nat, route or isolated."
  }
}

variable "domain" {
  description = "The DNS domain. Its names are never asked of an upstream server."
  type        = string
  default     = null
}

variable "bridge" {
  description = "The bridge's name and MAC. libvirt chooses what is left out."
  type        = object({ name = optional(string), mac = optional(string) })
  default     = {}

  validation {
    condition     = length(coalesce(var.bridge.name, "unset")) <= 15
    error_message = "The kernel allows a bridge's name 15 characters."
  }
}

variable "reservations" {
  description = "The addresses that DHCP gives to known MACs."
  type        = list(object({ mac = string, ip = string, name = optional(string) }))
  default     = []

  validation {
    condition     = alltrue([for r in var.reservations : can(regex("^([0-9a-f]{2}:){5}[0-9a-f]{2}$", r.mac)) && can(cidrnetmask("${r.ip}/32"))])
    error_message = "Each reservation needs a MAC in lower case, with colons, and an IPv4 address."
  }

  validation {
    condition     = length(distinct(var.reservations[*].ip)) == length(var.reservations) && length(distinct(var.reservations[*].mac)) == length(var.reservations)
    error_message = "No two reservations may share an address or a MAC."
  }
}

variable "reservations6" {
  description = "The addresses that DHCPv6 gives to clients whose DUID is made of these MACs."
  type        = list(object({ mac = string, ip = string, name = optional(string) }))
  default     = []
}

variable "static_addresses" {
  description = "The reserved addresses of guests that never ask for a lease, and so get no name from one."
  type        = set(string)
  default     = []
}

variable "dynamic_range" {
  description = "The addresses that DHCP gives to any other MAC. Without it, only reservations are served. libvirt allows as many leases as it has addresses, reserved ones included."
  type        = object({ start = string, end = string })
  default     = null
}

variable "dns_hosts" {
  description = "The names of each address. The first name answers reverse look-ups."
  type        = map(list(string))
  default     = {}

  validation {
    condition     = alltrue([for ip, names in var.dns_hosts : length(names) > 0])
    error_message = "Each address needs a name."
  }
}

variable "dns_forwarders" {
  description = "Upstream DNS servers, instead of the host's."
  type        = list(string)
  default     = []
}

variable "dnsmasq_options" {
  description = "Lines for dnsmasq. A wildcard record is address=/apps.example.internal/10.77.0.5."
  type        = list(string)
  default     = []
}

variable "metadata" {
  description = "One XML element without children, for the network's <metadata>."
  type        = string
  default     = null
}
