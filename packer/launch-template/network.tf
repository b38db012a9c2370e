# The subnets are looked up by zone, and not one by one, so that a plan needs to know none of their IDs.
data "aws_availability_zones" "region" {}

data "aws_subnets" "in_zone" {
  for_each = toset(data.aws_availability_zones.region.names)

  filter {
    name   = "availability-zone"
    values = [each.key]
  }

  filter {
    name   = "subnet-id"
    values = var.subnet_ids
  }
}

data "aws_subnet" "first" {
  id = sort(var.subnet_ids)[0]

  lifecycle {
    postcondition {
      condition     = self.ipv6_native != true
      error_message = "IPv6-only subnets are not supported. Give subnets that have IPv4."
    }
  }
}

locals {
  region          = data.aws_availability_zones.region.id
  subnets_by_zone = { for zone, found in data.aws_subnets.in_zone : zone => sort(found.ids) }
  subnet_zones    = sort([for zone, ids in local.subnets_by_zone : zone if length(ids) > 0])
  zones           = var.zones != null ? sort(var.zones) : local.subnet_zones
}

# The tunnel to the hub is outbound, and its replies are tracked. Only direct paths between workers need a way in.
# Inbound rules are resources of their own, since an inline rule would remove the rules that you add.
resource "aws_security_group" "workers" {
  name_prefix = "${var.cluster_name}-workers-"
  description = "wgjoin workers"
  vpc_id      = var.vpc_id != null ? var.vpc_id : data.aws_subnet.first.vpc_id
  tags        = var.tags

  egress {
    protocol         = "-1"
    from_port        = 0
    to_port          = 0
    cidr_blocks      = ["0.0.0.0/0"]
    ipv6_cidr_blocks = ["::/0"]
  }

  lifecycle {
    # Another description would replace a group that instances are in.
    ignore_changes = [description, egress]

    precondition {
      condition     = length(flatten(values(local.subnets_by_zone))) == length(var.subnet_ids)
      error_message = "One of subnet_ids is not in this account and region."
    }

    precondition {
      condition     = local.zones == local.subnet_zones
      error_message = "zones must be exactly those of subnet_ids."
    }
  }
}

resource "aws_security_group_rule" "direct_paths" {
  security_group_id = aws_security_group.workers.id
  type              = "ingress"
  protocol          = "udp"
  from_port         = var.wg_port
  to_port           = var.wg_port
  self              = true
}

resource "aws_security_group_rule" "ssh" {
  count             = length(var.ssh_cidrs) > 0 ? 1 : 0
  security_group_id = aws_security_group.workers.id
  type              = "ingress"
  protocol          = "tcp"
  from_port         = 22
  to_port           = 22
  cidr_blocks       = var.ssh_cidrs
}
