variable "pool" {
  description = "The name of a storage pool of type dir, fs or netfs."
  type        = string
}

variable "uploads" {
  description = "The file or URL of each base image and ISO, by volume name. It is read once: give new content a new name."
  type        = map(string)
  default     = {}

  validation {
    condition     = alltrue([for name, source in var.uploads : can(regex("^[^/]+$", name)) && source != ""])
    error_message = "Each upload needs a volume name without a slash, and a file or URL."
  }
}

variable "blanks" {
  description = "The size in bytes of each empty qcow2 base, by volume name."
  type        = map(number)
  default     = {}

  validation {
    condition     = alltrue([for size in var.blanks : size > 0 && size % 1024 == 0])
    error_message = "A size is a positive multiple of 1024 bytes."
  }
}
