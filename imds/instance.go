// Package imds recognises EC2, and reads an instance's identity, user data, role credentials and notices from the
// instance metadata service. It speaks IMDSv2 only.
package imds

import (
	"context"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud/aws/ec2name"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// Instance is what IMDS says of this machine. Every field has been checked for form.
type Instance struct {
	ID string
	// Zone is the zone's name, and not its ID: cluster-autoscaler matches on the name.
	Zone   string
	Region string
	Type   string
	Spot   bool
	// PublicIP is the zero Addr if the instance has no public IPv4 address.
	PublicIP  netip.Addr
	Lifecycle Lifecycle
	// UserData is empty if there is none. It may hold secrets.
	UserData []byte
}

// Read asks IMDS until it has a whole, well-formed answer or ctx ends. An empty endpoint means EC2's own. Each failed
// attempt is passed to failed, which may be nil.
func Read(ctx context.Context, endpoint string, failed func(error)) (Instance, error) {
	client := newClient(endpoint)
	defer client.close()

	var instance Instance
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: 2 * time.Second}
	err := backoff.Until(ctx, func() (done bool, err error) {
		instance, err = readInstance(ctx, client)
		if err != nil && failed != nil && ctx.Err() == nil {
			failed(err)
		}
		return err == nil, err
	})
	return instance, err
}

func readInstance(ctx context.Context, client *client) (Instance, error) {
	var instance Instance
	var purchaseOption string
	err := client.readFields(ctx,
		textField("instance-id", ec2name.IsInstanceID, &instance.ID),
		textField("placement/availability-zone", ec2name.IsZone, &instance.Zone),
		textField("placement/region", ec2name.IsRegion, &instance.Region),
		textField("instance-type", ec2name.IsInstanceType, &instance.Type),
		textField("instance-life-cycle", isPurchaseOption, &purchaseOption),
		field{path: "public-ipv4", optional: true, parse: instance.setPublicIP},
		field{path: lifecyclePath, optional: true, parse: instance.Lifecycle.set},
		field{path: userDataPath, optional: true, parse: instance.setUserData},
	)
	if err != nil {
		return Instance{}, client.explain(ctx, err)
	}
	instance.Spot = purchaseOption == "spot"
	return instance, nil
}

func (i *Instance) setPublicIP(body []byte) (err error) {
	i.PublicIP, err = parsePublicIP(string(body))
	return err
}

func (i *Instance) setUserData(body []byte) error {
	i.UserData = body
	return nil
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

var (
	purchaseOptionForm = regexp.MustCompile(`^[a-z][a-z-]*$`)
	macForm            = regexp.MustCompile(`^[0-9a-f:]+$`)
)

// isPurchaseOption takes any word such as on-demand, spot or capacity-block, since AWS adds new ones.
func isPurchaseOption(text string) bool {
	return len(text) <= 63 && purchaseOptionForm.MatchString(text)
}

func isMAC(text string) bool {
	return len(text) == len("00:00:00:00:00:00") && macForm.MatchString(text)
}

// VPC makes one attempt to get the ID of the VPC that the instance's first interface is in.
func VPC(ctx context.Context, endpoint string) (string, error) {
	client := newClient(endpoint)
	defer client.close()

	mac, err := client.getText(ctx, "mac", isMAC)
	if err != nil {
		return "", err
	}
	return client.getText(ctx, "network/interfaces/macs/"+mac+"/vpc-id", ec2name.IsVPCID)
}
