terraform {
  required_providers {
    virtspace = { source = "virtspace/virtspace" }
  }
}

resource "virtspace_agent" "this" {
  startup_script = "true"
  env            = { A = "b" }
  ready          = [{ tcp = 22 }]
}

resource "virtspace_tools" "this" {
  pool = "virtspace"
}

resource "virtspace_ready" "this" {
  domain = "stored.db"
}
