output "machines" {
  description = "Each machine's domain name, UUID, address and revision, by name."
  value       = { for name, made in module.machine : name => made.machine }
}
