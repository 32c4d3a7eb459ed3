variable "ip" { type = string }
variable "port" { type = number }

# It asks once, and fails unless the service is up.
resource "terraform_data" "client" {
  triggers_replace = var.port

  provisioner "local-exec" {
    interpreter = ["bash", "-ec"]
    command     = "exec 3<>/dev/tcp/${var.ip}/${var.port}; printf 'GET /word HTTP/1.0\\r\\n\\r\\n' >&3; sed '1,/^\\r$/d' <&3 >answer"
  }
}
