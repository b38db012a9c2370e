package lab

import (
	"net/http"

	"github.com/wgjoin/wgjoin/internal/lab/awsmock"
)

const (
	// IMDSEndpoint is where a host that plays an EC2 instance has its mock.
	IMDSEndpoint = "http://" + imdsAddress

	imdsAddress = "127.0.0.1:1338"
	// imdsVariable points the AWS SDK at the mock.
	imdsVariable = "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + IMDSEndpoint
)

// PlayEC2 serves imds on the host's loopback, and points the host's commands there.
func (h *Host) PlayEC2(imds http.Handler) {
	h.Serve(imdsAddress, imds)
	h.Env = append(h.Env, imdsVariable)
}

// PlayAWS serves a mock of AWS's APIs on the host's loopback, and points the host's commands there.
func (h *Host) PlayAWS() *awsmock.Mock {
	const address = "127.0.0.1:5001"
	mock := &awsmock.Mock{}
	h.Serve(address, mock)
	h.Env = append(h.Env, "AWS_ENDPOINT_URL=http://"+address)
	return mock
}
