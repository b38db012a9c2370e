data "aws_subnet" "given" {
  for_each = var.subnet_ids
  id       = each.value
}

data "aws_ami" "pool" {
  for_each           = var.pools
  include_deprecated = true

  filter {
    name   = "image-id"
    values = [coalesce(each.value.ami_id, var.ami_id)]
  }
}

locals {
  first_subnet    = values(data.aws_subnet.given)[0]
  region          = split(":", local.first_subnet.arn)[3]
  subnets_by_zone = { for subnet in data.aws_subnet.given : subnet.availability_zone => subnet.id... }
  zones           = sort(keys(local.subnets_by_zone))

  groups = merge([for name, pool in var.pools : pool.per_zone
    ? { for zone in local.zones : "${name}-${zone}" => { pool = name, zones = tolist([zone]) } }
    : { (name) = { pool = name, zones = local.zones } }
  ]...)

  # What a group's nodes will have: wgjoin's labels, where they are the same on all, under the pool's own.
  node_labels = { for name, group in local.groups : name => merge(
    {
      "topology.kubernetes.io/region"    = local.region
      "node.kubernetes.io/capacity-type" = var.pools[group.pool].spot ? "spot" : "on-demand"
    },
    { for zone in group.zones : "topology.kubernetes.io/zone" => zone if length(group.zones) == 1 },
    { for type in var.pools[group.pool].instance_types : "node.kubernetes.io/instance-type" => type if length(var.pools[group.pool].instance_types) == 1 },
    var.pools[group.pool].labels,
  ) }

  template = "k8s.io/cluster-autoscaler/node-template"
  group_tags = { for name, group in local.groups : name => merge(
    var.tags,
    {
      "k8s.io/cluster-autoscaler/enabled"             = "true"
      "k8s.io/cluster-autoscaler/${var.cluster_name}" = "owned"
      "${local.template}/resources/ephemeral-storage" = "${var.pools[group.pool].disk_gb}G"
    },
    { for key, value in local.node_labels[name] : "${local.template}/label/${key}" => value },
    # The tag's value is value:Effect, and keeps its colon when the value is empty.
    { for taint in var.pools[group.pool].taints : "${local.template}/taint/${regex("^[^=:]+", taint)}" => regex("^[^=:]+=?(.*)$", taint)[0] },
  ) }
}

# The tunnel to the hub is outbound, and its replies are tracked. Only direct paths between workers need a way in.
resource "aws_security_group" "workers" {
  name_prefix = "${var.cluster_name}-workers-"
  description = "wgjoin workers: WireGuard from each other, and nothing else"
  vpc_id      = local.first_subnet.vpc_id
  tags        = var.tags

  ingress {
    protocol  = "udp"
    from_port = var.wg_port
    to_port   = var.wg_port
    self      = true
  }

  egress {
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }

  # Another description would replace a group that instances are in.
  lifecycle {
    ignore_changes = [description]
  }
}

resource "aws_launch_template" "pool" {
  for_each               = var.pools
  name_prefix            = "${var.cluster_name}-${each.key}-"
  image_id               = data.aws_ami.pool[each.key].id
  instance_type          = each.value.instance_types[0]
  update_default_version = true
  tags                   = var.tags

  # The usual port is left out, since an image with an older wgjoin would refuse that setting.
  user_data = base64encode("#cloud-config\n${yamlencode({
    wgjoin = merge({
      cloud           = "aws"
      hub             = var.hub
      hub-fingerprint = var.hub_fingerprint
      node-label      = [for key, value in each.value.labels : "${key}=${value}"]
      node-taint      = each.value.taints
    }, var.wg_port == 51822 ? {} : { wg-port = var.wg_port })
  })}")

  iam_instance_profile {
    arn = aws_iam_instance_profile.worker.arn
  }

  # With a hop limit of 1, pods that have a network of their own cannot get the role's credentials.
  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  network_interfaces {
    associate_public_ip_address = var.public_ip
    security_groups             = [aws_security_group.workers.id]
    delete_on_termination       = true
  }

  block_device_mappings {
    device_name = data.aws_ami.pool[each.key].root_device_name

    ebs {
      volume_type           = "gp3"
      volume_size           = each.value.disk_gb
      encrypted             = true
      delete_on_termination = true
    }
  }

  tag_specifications {
    resource_type = "instance"
    tags          = merge({ Name = "${var.cluster_name}-${each.key}" }, var.tags)
  }
}

resource "aws_autoscaling_group" "group" {
  for_each            = local.groups
  name                = "${var.cluster_name}-${each.key}"
  min_size            = var.pools[each.value.pool].min_size
  max_size            = var.pools[each.value.pool].max_size
  vpc_zone_identifier = flatten([for zone in each.value.zones : local.subnets_by_zone[zone]])
  # It would end instances behind the autoscaler's back.
  suspended_processes = ["AZRebalance"]

  mixed_instances_policy {
    instances_distribution {
      on_demand_percentage_above_base_capacity = var.pools[each.value.pool].spot ? 0 : 100
      spot_allocation_strategy                 = "price-capacity-optimized"
    }

    launch_template {
      launch_template_specification {
        launch_template_id = aws_launch_template.pool[each.value.pool].id
        version            = aws_launch_template.pool[each.value.pool].latest_version
      }

      dynamic "override" {
        for_each = var.pools[each.value.pool].instance_types
        content {
          instance_type = override.value
        }
      }
    }
  }

  # An instance whose metadata shows tags cannot launch with a / in a key.
  dynamic "tag" {
    for_each = local.group_tags[each.key]
    content {
      key                 = tag.key
      value               = tag.value
      propagate_at_launch = false
    }
  }

  lifecycle {
    ignore_changes = [desired_capacity] # It is the autoscaler's.
  }
}

resource "aws_autoscaling_lifecycle_hook" "terminating" {
  for_each               = local.groups
  name                   = "wgjoin-terminating"
  autoscaling_group_name = aws_autoscaling_group.group[each.key].name
  lifecycle_transition   = "autoscaling:EC2_INSTANCE_TERMINATING"
  heartbeat_timeout      = 120
  default_result         = "CONTINUE"
}
