package imds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/retry"
)

// Instance is what IMDS says of this machine. Every field has been checked for form.
type Instance struct {
	ID     string
	Zone   string
	Region string
	Type   string
	Spot   bool
	// PublicIP is the zero Addr if the instance has no public IPv4 address.
	PublicIP netip.Addr
	// UserData is empty if there is none. It may hold secrets.
	UserData []byte
}

var (
	instanceIDForm = regexp.MustCompile(`^i-([0-9a-f]{8}|[0-9a-f]{17})$`)
	regionForm     = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+){1,3}-[0-9]{1,2}$`)
	// Zone names, not zone IDs such as use2-az1: cluster-autoscaler matches on the name.
	zoneForm      = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+){1,3}-[0-9]{1,2}([a-z]|(-[a-z0-9]{1,8}){1,4})$`)
	typeForm      = regexp.MustCompile(`^[a-z][a-z0-9-]{0,29}\.[a-z0-9-]{0,29}[a-z0-9]$`)
	lifeCycleForm = regexp.MustCompile(`^[a-z][a-z-]{0,62}$`)
)

// Read asks IMDS until it has a whole, well-formed answer or ctx ends. An empty
// endpoint means EC2's own. Each failed attempt is passed to failed, which may be nil.
func Read(ctx context.Context, endpoint string, failed func(error)) (Instance, error) {
	client := newClient(endpoint)
	defer client.close()

	var instance Instance
	backoff := retry.Backoff{First: 20 * time.Millisecond, Max: 2 * time.Second}
	err := backoff.Until(ctx, func() (bool, error) {
		var err error
		if instance, err = readOnce(ctx, client); err == nil {
			return true, nil
		}
		err = explain(client.endpoint, err)
		if failed != nil && ctx.Err() == nil {
			failed(err)
		}
		return false, err
	})
	if err != nil {
		return Instance{}, err
	}
	return instance, nil
}

// readOnce reads all paths side by side. It names the first of them that failed, so that one fault has one message.
func readOnce(ctx context.Context, client *client) (Instance, error) {
	var instance Instance
	var lifeCycle string
	matching := func(form *regexp.Regexp, value *string) func([]byte) error {
		return func(body []byte) error {
			if *value = strings.TrimSpace(string(body)); !form.MatchString(*value) {
				return malformed(*value)
			}
			return nil
		}
	}
	reads := []struct {
		path     string
		optional bool
		use      func(body []byte) error
	}{
		{"instance-id", false, matching(instanceIDForm, &instance.ID)},
		{"placement/availability-zone", false, matching(zoneForm, &instance.Zone)},
		{"placement/region", false, matching(regionForm, &instance.Region)},
		{"instance-type", false, matching(typeForm, &instance.Type)},
		{"instance-life-cycle", false, matching(lifeCycleForm, &lifeCycle)},
		{"public-ipv4", true, func(body []byte) (err error) {
			instance.PublicIP, err = parsePublicIP(string(body))
			return err
		}},
		{userDataPath, true, func(body []byte) error {
			instance.UserData = body
			return nil
		}},
	}
	errs := make([]error, len(reads))
	var group sync.WaitGroup
	for i, read := range reads {
		group.Go(func() {
			body, err := client.get(ctx, read.path)
			if err == nil {
				err = read.use(body)
			}
			if err != nil && (!read.optional || !errors.Is(err, errNotFound)) {
				errs[i] = fmt.Errorf("%s: %w", read.path, err)
			}
		})
	}
	group.Wait()
	instance.Spot = lifeCycle == "spot"
	return instance, cmp.Or(errs...)
}

func parsePublicIP(text string) (netip.Addr, error) {
	if text = strings.TrimSpace(text); text == "" {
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

func explain(endpoint string, err error) error {
	return &fault.Error{
		What: "no usable answer from IMDS at " + endpoint,
		Why:  err.Error(),
		Fix: "check that the instance's metadata options enable the endpoint (in a container, also the hop limit); " +
			"if this machine is not on EC2, set cloud: none",
	}
}
