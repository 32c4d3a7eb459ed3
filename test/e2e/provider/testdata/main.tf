terraform {
  required_providers {
    virtspace = { source = "virtspace/virtspace" }
  }
}

variable "image" { type = string }
variable "port" { type = number }
variable "word" { type = string }
variable "probe" { default = true }
variable "prelude" { default = "" }
variable "delay" { default = 3 }
variable "timeout" { default = "5m" }

module "vm" {
  source = "./vm"

  image   = var.image
  timeout = var.timeout
  env     = { WORD = var.word }
  ready   = var.probe ? [{ tcp = var.port }] : []
  # The script ends at once, so only the probe tells when the service is up.
  startup_script = <<-EOT
    ${var.prelude}
    mkdir -p /run/www && printf %s "$WORD" >/run/www/word
    (sleep ${var.delay} && exec httpd -p ${var.port} -h /run/www) &
  EOT
}

# There is no depends_on: the output alone makes it wait.
module "consumer" {
  source = "./consumer"

  ip   = module.vm.ip
  port = var.port
}

output "vm" {
  value     = module.vm
  sensitive = true
}
