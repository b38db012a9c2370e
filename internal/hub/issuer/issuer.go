// Package issuer chooses the URL under which the cluster signs the tokens that AWS is to trust.
package issuer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"regexp"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
)

// Place says where an issuer's documents are: in a bucket, or at a URL that the operator serves.
type Place struct {
	Region string
	Bucket string
	URL    string
}

const minBucketName, maxBucketName = 3, 63

var (
	// bucketForm has no dot, which would not match the certificate of S3's hosts.
	bucketForm = regexp.MustCompile(`^[a-z0-9][a-z0-9-]+[a-z0-9]$`)
	bucketURL  = regexp.MustCompile(`^https://([a-z0-9-]+)\.s3\.([a-z0-9-]+)\.[a-z0-9.-]+$`)
)

// PlaceOf returns the bucket that an issuer is in, or else only its URL.
func PlaceOf(issuer string) Place {
	match := bucketURL.FindStringSubmatch(issuer)
	if match == nil || urlOf(match[1], match[2]) != issuer {
		return Place{URL: issuer}
	}
	return Place{Bucket: match[1], Region: match[2]}
}

func urlOf(bucket, region string) string { return "https://" + bucket + "." + aws.Host("s3", region) }

// Choose returns the issuer that the operator asks for. current is the one that signs now, or "" for k3s's own. What
// the operator leaves out stays as it is.
func Choose(asked Place, current string) (string, fault.Problems) {
	if asked == (Place{}) && current != "" {
		return current, nil
	}
	if asked.URL == "" {
		return chooseBucket(asked, PlaceOf(current))
	}

	var problems fault.Problems
	if asked.Region != "" || asked.Bucket != "" {
		problems.Add("issuer", "", errors.New("is for documents that you serve yourself; leave out region and bucket"))
		return "", problems
	}
	issuer, err := config.ParseIssuer(asked.URL)
	problems.Add("issuer", "", err)
	return issuer, problems
}

func chooseBucket(asked, current Place) (string, fault.Problems) {
	region := cmp.Or(asked.Region, current.Region)
	bucket := asked.Bucket
	if bucket == "" && region == current.Region {
		bucket = current.Bucket
	}
	if bucket == "" {
		// The name must be free in all of AWS, and nobody should be able to guess it and take it first.
		bucket = "wgjoin-" + strings.ToLower(rand.Text()[:16])
	}

	var problems fault.Problems
	if aws.Host("s3", region) == "" {
		problems.Add("region", "", errors.New("give the region in which the module runs, such as us-east-2"))
	}
	if len(bucket) < minBucketName || len(bucket) > maxBucketName || !bucketForm.MatchString(bucket) {
		problems.Add("bucket", "", errors.New("must be 3 to 63 lower-case letters, digits and hyphens"))
	}
	return urlOf(bucket, region), problems
}
