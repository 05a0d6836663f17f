variable "chart" {
  description = "The chart to roll out, with its values as YAML."
  type = object({
    repository = string
    name       = string
    version    = string
    values     = optional(string)
  })
  default = {
    repository = "https://stefanprodan.github.io/podinfo"
    name       = "podinfo"
    version    = "6.12.0"
  }
}
