terraform {
  required_version = ">= 1.6"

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
