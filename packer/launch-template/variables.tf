variable "cluster_name" {
  description = "Names the resources, and is the tag by which the autoscaler finds the groups."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$", var.cluster_name))
    error_message = "Use up to 40 letters, digits, - and _."
  }
}

variable "hub" {
  description = "The hub's host or host:port."
  type        = string
}

variable "hub_fingerprint" {
  description = "The sha256:... of the hub's key. Separate several with commas."
  type        = string

  validation {
    condition     = can(regex("^sha256:[0-9a-f]{64}(,sha256:[0-9a-f]{64})*$", var.hub_fingerprint))
    error_message = "Copy it from `wgjoin hub user-data`."
  }
}

variable "ami_id" {
  description = "An image that `wgjoin install` prepared. A pool may name another."
  type        = string
}

variable "subnet_ids" {
  description = "Subnets of one existing VPC."
  type        = set(string)

  validation {
    condition     = length(var.subnet_ids) > 0
    error_message = "Give at least one subnet."
  }
}

variable "public_ip" {
  description = "True for public subnets. False for private ones, which need a NAT gateway."
  type        = bool
  default     = true
}

variable "wg_port" {
  description = "The workers' wg-port: the UDP port on which they reach each other directly."
  type        = number
  default     = 51822

  validation {
    condition     = var.wg_port >= 1 && var.wg_port <= 65535 && floor(var.wg_port) == var.wg_port
    error_message = "Give a port from 1 to 65535."
  }
}

variable "pools" {
  description = "Worker pools by name. The types of one pool should have equal CPU and memory."
  type = map(object({
    instance_types = list(string)
    spot           = optional(bool, false)
    labels         = optional(map(string), {})
    taints         = optional(list(string), []) # key=value:Effect
    min_size       = optional(number, 0)
    max_size       = optional(number, 10)  # of each group
    per_zone       = optional(bool, false) # one group for each zone, as zonal volumes need
    disk_gb        = optional(number, 20)
    ami_id         = optional(string)
  }))

  validation {
    condition     = alltrue([for pool in values(var.pools) : length(pool.instance_types) > 0 && pool.min_size <= pool.max_size])
    error_message = "Each pool needs an instance type, and a min_size that is not above its max_size."
  }

  validation {
    condition = alltrue(flatten([for pool in values(var.pools) : [
      for taint in pool.taints : can(regex("^[A-Za-z0-9./_-]+(=[A-Za-z0-9._-]*)?:(NoSchedule|PreferNoSchedule|NoExecute)$", taint))
    ]]))
    error_message = "Write a taint as key=value:Effect or key:Effect, with NoSchedule, PreferNoSchedule or NoExecute."
  }

  validation {
    condition = alltrue(flatten([for pool in values(var.pools) : [
      for key, value in pool.labels : can(regex("^[A-Za-z0-9./_-]+=[A-Za-z0-9._-]{0,63}$", "${key}=${value}")) && (
        !can(regex("^([^/]*[.])?(kubernetes|k8s)[.]io/", key)) || can(regex("^([^/]*[.])?(node|kubelet)[.]kubernetes[.]io/", key))
      )
    ]]))
    error_message = "A label is malformed, or is under kubernetes.io or k8s.io, where a kubelet may set only node.kubernetes.io and kubelet.kubernetes.io."
  }
}

variable "create_autoscaler_user" {
  description = "Make an IAM user and an access key for the autoscaler. The key is then in the state."
  type        = bool
  default     = false
}

variable "tags" {
  description = "Tags for every resource and instance."
  type        = map(string)
  default     = {}
}
