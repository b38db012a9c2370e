output "role_arn" {
  description = "For `wgjoin hub allow`."
  value       = aws_iam_role.worker.arn
}

output "autoscaler_flags" {
  description = "For `wgjoin hub autoscaler`."
  value       = "--region ${local.region} --cluster-name ${var.cluster_name}"
}

output "autoscaler_credentials" {
  description = "For its --credentials-file, if create_autoscaler_user is true."
  sensitive   = true
  value       = one([for key in aws_iam_access_key.autoscaler : "[default]\naws_access_key_id = ${key.id}\naws_secret_access_key = ${key.secret}\n"])
}

output "autoscaler_policy_arn" {
  description = "For an IAM user of your own."
  value       = aws_iam_policy.autoscaler.arn
}

output "group_names" {
  value = [for group in aws_autoscaling_group.group : group.name]
}

output "security_group_id" {
  value = aws_security_group.workers.id
}
