// Package imds recognises EC2 and reads an instance's identity, user data and notices
// from the instance metadata service. It speaks IMDSv2 only.
package imds

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// OnEC2 reports whether the firmware says that this machine is an EC2 instance.
// It makes no network call, so a cloud that imitates IMDS is not taken for EC2.
func OnEC2() bool { return onEC2(os.DirFS("/sys")) }

func onEC2(sys fs.FS) bool {
	read := func(path string) string {
		data, _ := fs.ReadFile(sys, path) // Most machines lack some of these files.
		return strings.ToLower(strings.TrimSpace(string(data)))
	}
	vendor := read("class/dmi/id/sys_vendor")
	return vendor == "amazon ec2" ||
		ec2name.InstanceID.MatchString(read("class/dmi/id/board_asset_tag")) ||
		vendor == "xen" && strings.Contains(read("class/dmi/id/bios_version"), "amazon") ||
		strings.HasPrefix(read("hypervisor/uuid"), "ec2")
}

// Instance is what IMDS says of this machine. Every field has been checked for form.
type Instance struct {
	ID, Zone, Region, Type string
	Spot                   bool
	// PublicIP is the zero Addr if the instance has no public IPv4 address.
	PublicIP  netip.Addr
	Lifecycle Lifecycle
	// UserData is empty if there is none. It may hold secrets.
	UserData []byte
}

var (
	// Zone names, not zone IDs such as use2-az1: cluster-autoscaler matches on the name.
	zoneForm      = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+){1,3}-[0-9]{1,2}([a-z]|(-[a-z0-9]{1,8}){1,4})$`)
	typeForm      = regexp.MustCompile(`^[a-z][a-z0-9-]{0,29}\.[a-z0-9-]{0,29}[a-z0-9]$`)
	lifeCycleForm = regexp.MustCompile(`^[a-z][a-z-]{0,62}$`)
)

// Read asks IMDS until it has a whole, well-formed answer or ctx ends. An empty
// endpoint means EC2's own. Each failed attempt is passed to failed, which may be nil.
func Read(ctx context.Context, endpoint string, failed func(error)) (instance Instance, err error) {
	client := newClient(endpoint)
	defer client.close()

	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: 2 * time.Second}
	err = backoff.Until(ctx, func() (bool, error) {
		answer, err := readOnce(ctx, client)
		if err == nil {
			instance = answer
			return true, nil
		}
		err = client.explain(ctx, err)
		if failed != nil && ctx.Err() == nil {
			failed(err)
		}
		return false, err
	})
	return instance, err
}

func readOnce(ctx context.Context, client *client) (instance Instance, err error) {
	var lifeCycle string
	matching := func(form *regexp.Regexp, value *string) func([]byte) error {
		return func(body []byte) error {
			*value = strings.TrimSpace(string(body))
			if !form.MatchString(*value) {
				return malformed(*value)
			}
			return nil
		}
	}
	err = client.readAll(ctx, []read{
		{"instance-id", false, matching(ec2name.InstanceID, &instance.ID)},
		{"placement/availability-zone", false, matching(zoneForm, &instance.Zone)},
		{"placement/region", false, matching(ec2name.Region, &instance.Region)},
		{"instance-type", false, matching(typeForm, &instance.Type)},
		{"instance-life-cycle", false, matching(lifeCycleForm, &lifeCycle)},
		{"public-ipv4", true, func(body []byte) (err error) {
			instance.PublicIP, err = parsePublicIP(string(body))
			return err
		}},
		{lifecyclePath, true, instance.Lifecycle.read},
		{userDataPath, true, func(body []byte) error {
			instance.UserData = body
			return nil
		}},
	})
	instance.Spot = lifeCycle == "spot"
	return instance, err
}

func parsePublicIP(text string) (netip.Addr, error) {
	text = strings.TrimSpace(text)
	if text == "" {
		return netip.Addr{}, nil
	}
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is4() || !addr.IsGlobalUnicast() {
		return netip.Addr{}, malformed(text)
	}
	return addr, nil
}

func malformed(value string) error {
	if value == "" {
		return errors.New("the reply is empty")
	}
	return fmt.Errorf("%.40q is not a value that EC2 gives", value)
}

var (
	macForm = regexp.MustCompile(`^[0-9a-f:]{17}$`)
	vpcForm = regexp.MustCompile(`^vpc-[0-9a-z]{1,32}$`)
)

// VPC makes one attempt to get the ID of the VPC that the instance's first interface is in.
func VPC(ctx context.Context, endpoint string) (string, error) {
	client := newClient(endpoint)
	defer client.close()
	get := func(path string, form *regexp.Regexp) (string, error) {
		body, err := client.get(ctx, path)
		if value := strings.TrimSpace(string(body)); err != nil || !form.MatchString(value) {
			return "", cmp.Or(err, malformed(value))
		}
		return strings.TrimSpace(string(body)), nil
	}
	mac, err := get("mac", macForm)
	if err != nil {
		return "", err
	}
	return get("network/interfaces/macs/"+mac+"/vpc-id", vpcForm)
}

var roleNameForm = regexp.MustCompile(`^[\w+=,.@-]{1,64}$`)

// RoleCredentials makes one attempt to get the instance role's credentials.
// They can appear some seconds after the boot.
func RoleCredentials(ctx context.Context, endpoint string) (aws.Credentials, error) {
	client := newClient(endpoint)
	defer client.close()
	const dir = "iam/security-credentials/"
	body, err := client.get(ctx, dir)
	role := strings.TrimSpace(string(body))
	if errors.Is(err, errNotFound) || err == nil && role == "" {
		return aws.Credentials{}, fault.New("this instance has no IAM role",
			"give it an instance profile whose role the hub allows, or give an invite")
	}
	if err == nil && !roleNameForm.MatchString(role) {
		err = malformed(role)
	}
	if err == nil {
		body, err = client.get(ctx, dir+role)
	}
	var reply struct{ AccessKeyID, SecretAccessKey, Token string }
	if err == nil && (json.Unmarshal(body, &reply) != nil ||
		reply.AccessKeyID == "" || reply.SecretAccessKey == "" || reply.Token == "") {
		err = errors.New("the role has no credentials; check that its trust policy lets EC2 assume it")
	}
	if err != nil {
		return aws.Credentials{}, client.explain(ctx, err)
	}
	return aws.Credentials{
		AccessKeyID: reply.AccessKeyID, SecretAccessKey: reply.SecretAccessKey, SessionToken: reply.Token,
	}, nil
}
