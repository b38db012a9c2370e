package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/report"
	"github.com/wgjoin/wgjoin/internal/settings"
)

const issuerArg = "service-account-issuer"

// IssuerPlace says where the issuer's documents are to be: in a bucket, or at a URL that the operator serves.
// The zero value is where they are now.
type IssuerPlace struct{ Region, Bucket, URL string }

var (
	// A dot would not match the certificate of S3's hosts.
	bucketForm = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$`)
	bucketURL  = regexp.MustCompile(`^https://([a-z0-9-]+)\.s3\.([a-z0-9-]+)\.[a-z0-9.-]+$`)
)

// placeOf returns the bucket that an issuer is in, or else only its URL.
func placeOf(issuer string) IssuerPlace {
	if match := bucketURL.FindStringSubmatch(issuer); match != nil {
		if place := (IssuerPlace{Region: match[2], Bucket: match[1]}); place.issuer() == issuer {
			return place
		}
	}
	return IssuerPlace{URL: issuer}
}

func (p IssuerPlace) issuer() string {
	return cmp.Or(p.URL, "https://"+p.Bucket+"."+aws.Host("s3", p.Region))
}

// choose returns the issuer that is asked for. current is the one that signs now, or "" for k3s's own.
func (p IssuerPlace) choose(current string) (_ string, problems fault.Problems) {
	now := placeOf(current)
	switch {
	case p == IssuerPlace{} && current != "":
		return current, nil
	case p.URL != "" && p.Region+p.Bucket != "":
		problems.Add("issuer", "", errors.New("is for documents that you serve yourself; leave out region and bucket"))
		return "", problems
	case p.URL != "":
		issuer, err := config.ParseIssuer(p.URL)
		problems.Add("issuer", "", err)
		return issuer, problems
	}
	p.Region = cmp.Or(p.Region, now.Region)
	if p.Region == now.Region {
		p.Bucket = cmp.Or(p.Bucket, now.Bucket)
	}
	// The name must be free in all of AWS, and nobody should be able to guess it and take it first.
	p.Bucket = cmp.Or(p.Bucket, "wgjoin-"+strings.ToLower(rand.Text()[:16]))
	if aws.Host("s3", p.Region) == "" {
		problems.Add("region", "", errors.New("give the region in which the module runs, such as us-east-2"))
	}
	if !bucketForm.MatchString(p.Bucket) {
		problems.Add("bucket", "", errors.New("must be 3 to 63 lower-case letters, digits and hyphens"))
	}
	return p.issuer(), problems
}

// operatorsIssuer returns the issuer that the operator's own flags have sign, if AWS could use that. It is "" if they
// name none, or one that is only a name within the cluster.
func (s *server) operatorsIssuer() string {
	var signer string
	for _, flag := range k3s.FlagsOf(s.flags) {
		name, value := flag.Argument()
		prepends, appends := strings.Contains(flag.Value, issuerArg+"-="), strings.Contains(flag.Value, issuerArg+"+=")
		if flag.Name == k3s.FlagAPIServerArg && name == issuerArg && (prepends || signer == "" && !appends) {
			signer = value
		}
	}
	if strings.HasPrefix(signer, "https://kubernetes.default") || !strings.HasPrefix(signer, "https://") {
		return ""
	}
	return signer
}

func (s *server) warnWithoutIssuer(ours []string, sink progress.Sink) {
	if len(ours) == 0 && s.operatorsIssuer() == "" {
		sink.Warn("AWS cannot check this cluster's tokens, so the role is of no use yet; run: wgjoin hub aws-identity")
	}
}

// AWSIdentity has the cluster sign its tokens as an issuer that AWS can check, and returns that issuer's documents.
// The tokens of every earlier issuer stay good.
func AWSIdentity(ctx context.Context, o Options, place IssuerPlace) (none report.AWSIdentity, _ error) {
	old, err := config.Read(o.Root)
	if err != nil {
		return none, err
	}
	server, err := surveyServer(o.Root)
	if err != nil {
		return none, err
	}
	defer server.api.Close()
	theirs := server.operatorsIssuer()
	current := cmp.Or(append([]string{""}, old.Issuers...)[len(old.Issuers)], theirs)
	issuer, problems := place.choose(current)
	if theirs != "" && issuer != current && len(problems) == 0 {
		problems = append(problems, server.problem(k3s.FlagAPIServerArg, "has "+theirs+" sign tokens, and whatever "+
			"trusts that would refuse another's; run this with no flags to get its documents, or remove it there"))
	}
	if len(problems) > 0 {
		return none, problems
	}
	identity, err := documentsOf(ctx, server, issuer) // If k3s does not answer, nothing is changed.
	identity.DryRun = o.DryRun
	if err != nil || issuer == theirs {
		return identity, err
	}
	issuers, given := slices.DeleteFunc(old.Issuers, func(each string) bool { return each == issuer }), settings.Layer{}
	given.Set(settings.OIDCIssuers, "", append(issuers, issuer)...)
	result, err := Init(ctx, o, given)
	if o.DryRun {
		identity.Changes = result.Changes
	} else if err == nil {
		err = checkSigner(ctx, o, server, issuer)
	}
	if err == nil && issuer != current && (&setup{Options: o}).roster(ctx).Others() > 0 {
		o.Sink.Warn("the other servers refuse this one's new tokens until you run on each: "+
			"wgjoin hub aws-identity --issuer %s", issuer)
	}
	return identity, err
}

func readIssuer(ctx context.Context, s *server) (discovery kube.Discovery, keys []byte, _ error) {
	client, err := s.api.Client()
	if err == nil {
		discovery, keys, err = client.Issuer(ctx)
	}
	if err != nil {
		return discovery, nil, fault.Wrap(err, "cannot read the cluster's public keys", "start k3s, and run this again")
	}
	return discovery, keys, nil
}

// documentsOf needs no restart first: the keys are the same for every issuer.
func documentsOf(ctx context.Context, s *server, issuer string) (report.AWSIdentity, error) {
	discovery, keys, err := readIssuer(ctx, s)
	discovery.Issuer, discovery.KeysURL = issuer, issuer+kube.KeysPath
	place := placeOf(issuer)
	return report.AWSIdentity{
		Issuer: issuer, Bucket: place.Bucket, Region: place.Region, Discovery: discovery, Keys: keys,
	}, err
}

func checkSigner(ctx context.Context, o Options, s *server, issuer string) error {
	discovery, _, err := readIssuer(ctx, s)
	if err != nil || discovery.Issuer == issuer {
		return err
	}
	if o.NoStart {
		o.Sink.Warn("restart k3s, which until then signs as %s", discovery.Issuer)
		return nil
	}
	return fault.New("k3s still signs as "+discovery.Issuer,
		"look for "+issuerArg+" in its flags, and run: systemctl restart k3s")
}
