# Two VMs on a private network, from the modules alone: no manifest and no agent.

terraform {
  required_version = ">= 1.10"

  required_providers {
    libvirt = {
      source  = "dmacvicar/libvirt"
      version = "~> 0.9.7"
    }
    virtspace = {
      source  = "virtspace/virtspace"
      version = ">= 0.0.1"
    }
  }
}

variable "uri" {
  description = "The libvirt host."
  type        = string
  default     = "qemu:///system"
}

provider "libvirt" {
  uri = var.uri
}

provider "virtspace" {
  uri = var.uri
}

variable "image" {
  description = "The file or URL of a qcow2 cloud image."
  type        = string
}

variable "pool" {
  description = "An existing storage pool."
  type        = string
  default     = "default"
}

variable "domain_type" {
  description = "kvm, or qemu on a host without it."
  type        = string
  default     = "kvm"
}

variable "ssh_authorized_keys" {
  description = "Who may log in as the image's user."
  type        = list(string)
  default     = []
}

locals {
  hosts = {
    web-0 = { mac = "52:54:00:77:00:10", ip = "10.77.0.10" }
    web-1 = { mac = "52:54:00:77:00:11", ip = "10.77.0.11" }
  }
}

module "network" {
  source = "../../templates/libvirt/network"

  name         = "example"
  cidr         = "10.77.0.0/24"
  domain       = "example.internal"
  reservations = [for name, host in local.hosts : merge(host, { name = name })]
}

module "images" {
  source = "../../templates/libvirt/images"

  pool    = var.pool
  uploads = { "example.base.qcow2" = var.image }
}

module "web" {
  source = "../../templates/libvirt/workspace"

  project  = "example"
  pool     = var.pool
  network  = module.network.network
  image    = { path = module.images.paths["example.base.qcow2"] }
  hardware = { type = var.domain_type, cpus = 1, memory_mib = 1024 }
  machines = { for name, host in local.hosts : name => {
    nics      = [{ mac = host.mac }]
    user_data = "#cloud-config\n${yamlencode({ ssh_authorized_keys = var.ssh_authorized_keys })}"
  } }
}

output "addresses" {
  description = "Each VM's address."
  value       = { for name, machine in module.web.machines : name => machine.ip }
}
