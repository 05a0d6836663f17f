variable "cluster_id" {
  description = "The cluster, which may still be coming up."
  type        = string
}

variable "repositories" {
  description = "The addresses of four chart repositories. `cargo demo` serves them."
  type        = object({ shop = string, platform = string, tools = string, network = string })
}
