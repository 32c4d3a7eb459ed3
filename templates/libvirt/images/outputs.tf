output "paths" {
  description = "Where each volume is on the host, by name."
  value = merge(
    { for name, volume in libvirt_volume.upload : name => volume.path },
    { for name, volume in libvirt_volume.blank : name => volume.path },
  )
}
