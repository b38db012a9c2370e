package aws

import (
	"regexp"
	"slices"
)

// partition is a part of AWS with accounts and endpoints of its own.
type partition struct {
	name, domain string
	// home is a region that every account there has.
	home    string
	regions *regexp.Regexp
}

// partitions ends with the commercial one, which takes any region that no other has.
var partitions = []partition{
	{"aws-cn", "amazonaws.com.cn", "cn-north-1", regexp.MustCompile(`^cn-[a-z]+-[0-9]+$`)},
	{"aws-us-gov", "amazonaws.com", "us-gov-west-1", regexp.MustCompile(`^us-gov-[a-z]+-[0-9]+$`)},
	{"aws-eusc", "amazonaws.eu", "eusc-de-east-1", regexp.MustCompile(`^eusc-[a-z]+-[a-z]+-[0-9]+$`)},
	{"aws-iso", "c2s.ic.gov", "us-iso-east-1", regexp.MustCompile(`^us-iso-[a-z]+-[0-9]+$`)},
	{"aws-iso-b", "sc2s.sgov.gov", "us-isob-east-1", regexp.MustCompile(`^us-isob-[a-z]+-[0-9]+$`)},
	{"aws-iso-e", "cloud.adc-e.uk", "eu-isoe-west-1", regexp.MustCompile(`^eu-isoe-[a-z]+-[0-9]+$`)},
	{"aws-iso-f", "csp.hci.ic.gov", "us-isof-south-1", regexp.MustCompile(`^us-isof-[a-z]+-[0-9]+$`)},
	// Not s3-...: sts.s3-east-1.amazonaws.com would be somebody's bucket.
	{"aws", "amazonaws.com", "us-east-1", regexp.MustCompile(`^[a-z]{2}-[a-z]+-[0-9]+$`)},
}

func findPartition(match func(partition) bool) (none partition, found bool) {
	if i := slices.IndexFunc(partitions, match); i >= 0 {
		return partitions[i], true
	}
	return none, false
}

func partitionNamed(name string) (partition, bool) {
	return findPartition(func(p partition) bool { return p.name == name })
}

func partitionOf(region string) (partition, bool) {
	return findPartition(func(p partition) bool { return len(region) < 40 && p.regions.MatchString(region) })
}

// Host returns a service's host in a region, or "" for what is no region.
func Host(service, region string) string {
	if p, found := partitionOf(region); found {
		return service + "." + region + "." + p.domain
	}
	return ""
}
