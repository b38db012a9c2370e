package aws

import (
	"regexp"
	"strings"
)

// partition is a part of AWS with accounts and endpoints of its own.
//
// The SDK has this table too, but keeps it internal. Its endpoint resolvers tell no partition's name, and make a host
// for any text at all, which the hub must not do for a region that a stranger names.
type partition struct {
	name, domain string
	// home is a region that every account in the partition has.
	home string
	// area is what the names of the partition's regions start with, before their direction and number.
	area string
}

func commercialPartition() partition {
	return partition{name: "aws", domain: "amazonaws.com", home: "us-east-1"}
}

func partitions() []partition {
	return []partition{
		{name: "aws-cn", domain: "amazonaws.com.cn", home: "cn-north-1", area: "cn"},
		{name: "aws-us-gov", domain: "amazonaws.com", home: "us-gov-west-1", area: "us-gov"},
		{name: "aws-eusc", domain: "amazonaws.eu", home: "eusc-de-east-1", area: "eusc"},
		{name: "aws-iso", domain: "c2s.ic.gov", home: "us-iso-east-1", area: "us-iso"},
		{name: "aws-iso-b", domain: "sc2s.sgov.gov", home: "us-isob-east-1", area: "us-isob"},
		{name: "aws-iso-e", domain: "cloud.adc-e.uk", home: "eu-isoe-west-1", area: "eu-isoe"},
		{name: "aws-iso-f", domain: "csp.hci.ic.gov", home: "us-isof-south-1", area: "us-isof"},
		commercialPartition(),
	}
}

func partitionNamed(name string) (partition, bool) {
	for _, p := range partitions() {
		if p.name == name {
			return p, true
		}
	}
	return partition{}, false
}

// regionForm captures the area. It takes no digit there: sts.s3-east-1.amazonaws.com would be somebody's bucket.
var regionForm = regexp.MustCompile(`^(eusc-[a-z]+|[a-z]{2}(?:-[a-z]+)?)-[a-z]+-[0-9]+$`)

const maxRegionLength = 39

func partitionOf(region string) (partition, bool) {
	if len(region) > maxRegionLength {
		return partition{}, false
	}
	match := regionForm.FindStringSubmatch(region)
	if match == nil {
		return partition{}, false
	}

	area := match[1]
	if strings.HasPrefix(area, "eusc-") { // A country follows.
		area = "eusc"
	}
	for _, p := range partitions() {
		if p.area == area {
			return p, true
		}
	}
	if strings.Contains(area, "-") {
		return partition{}, false
	}
	return commercialPartition(), true
}

// Host returns a service's host in a region, or "" for text that is no region.
func Host(service, region string) string {
	p, found := partitionOf(region)
	if !found {
		return ""
	}
	return service + "." + region + "." + p.domain
}
