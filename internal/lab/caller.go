package lab

import (
	"context"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/report"
)

// Caller speaks the enrolment protocol from a host, in a worker's place.
type Caller struct {
	*protocol.Client
	Keys    protocol.Keys
	Binding protocol.Binding
	Request protocol.Request
	t       T
}

// NewCaller makes a caller with new keys. Its request has this name, and the invite of access if there is one.
func (h *Host) NewCaller(access report.HubAccess, name string) *Caller {
	keys := protocol.NewKeys()
	tunnelKey := keys.Tunnel().PublicKey().String()
	client := protocol.NewClient(access.Hub, []protocol.Fingerprint{access.Fingerprint}, keys)
	client.Transport.DialContext = h.Dial
	client.Transport.DisableKeepAlives = true
	return &Caller{
		Client:  client,
		Keys:    keys,
		Binding: protocol.Binding{Hub: access.Fingerprint, Node: keys.Fingerprint(), WireGuardKey: tunnelKey},
		Request: protocol.Request{Name: name, Invite: access.Invite, WireGuardKey: tunnelKey, WantsToken: true},
		t:       h.t,
	}
}

// Prove adds a proof for c.Binding to the request, and the provider ID of an instance in us-east-1a. The request's
// name serves as the instance's ID.
func (c *Caller) Prove(credentials sdk.Credentials) *Caller {
	proof, err := aws.Sign(context.Background(), c.Binding, credentials, "us-east-1", time.Now())
	require.NoError(c.t, err)
	c.Request.Proofs = []protocol.Proof{proof}
	c.Request.ProviderID = "aws:///us-east-1a/" + c.Request.Name
	return c
}

// Ask sends the request.
func (c *Caller) Ask() (protocol.Reply, error) {
	return protocol.EnrolRoute.Post(context.Background(), c.Client, c.Request)
}
