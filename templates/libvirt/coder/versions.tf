terraform {
  required_version = ">= 1.6"

  required_providers {
    coder     = { source = "coder/coder", version = "~> 2.0" }
    libvirt   = { source = "dmacvicar/libvirt", version = "~> 0.9.7" }
    virtspace = { source = "virtspace/virtspace", version = ">= 0.0.1" }
  }
}

provider "libvirt" {
  uri = var.libvirt_uri
}

provider "virtspace" {
  uri = var.libvirt_uri
}
