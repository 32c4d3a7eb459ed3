terraform {
  required_providers {
    virtspace = { source = "virtspace/virtspace" }
  }
}

variable "image" { type = string }
variable "timeout" { type = string }
variable "startup_script" { type = string }
variable "env" { type = map(string) }
variable "ready" { type = list(object({ tcp = string })) }

resource "virtspace_agent" "this" {
  startup_script = var.startup_script
  env            = var.env
  ready          = var.ready
}

data "virtspace_agent_script" "this" {
  os       = "linux"
  arch     = "amd64"
  token    = virtspace_agent.this.token
  settings = virtspace_agent.this.settings
}

resource "virtspace_tools" "this" {
  pool = "hand"
}

# virsh stands in for the libvirt provider, and the seed stays as it was made.
resource "terraform_data" "domain" {
  input = "by-hand"

  provisioner "local-exec" {
    command = "sh ${path.module}/create.sh"
    environment = {
      IMAGE  = var.image
      SCRIPT = data.virtspace_agent_script.this.script
      XML = templatefile("${path.module}/domain.xml", {
        tools    = virtspace_tools.this.disk
        consoles = data.virtspace_agent_script.this.consoles
        dir      = dirname(virtspace_tools.this.path)
      })
      DIR = dirname(virtspace_tools.this.path)
    }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "virsh destroy by-hand"
  }
}

resource "virtspace_ready" "this" {
  domain   = terraform_data.domain.output
  token    = virtspace_agent.this.token
  settings = virtspace_agent.this.settings
  timeout  = var.timeout
}

output "ip" { value = virtspace_ready.this.ip }
output "uuid" { value = virtspace_ready.this.id }
output "hostname" { value = virtspace_ready.this.hostname }
output "host_keys" { value = virtspace_ready.this.host_keys }

output "token" {
  value     = virtspace_agent.this.token
  sensitive = true
}
