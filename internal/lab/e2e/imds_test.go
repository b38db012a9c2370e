//go:build e2e

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/lab"
	"github.com/wgjoin/wgjoin/internal/lab/standin"
)

// instance is what AWS's mock of IMDS says.
type instance struct {
	id string
	// publicIP is answered with a 404 if it is empty.
	publicIP string
	userData string
	role     aws.Credentials
}

// playEC2 makes the machine that instance from its next boot on. The caller may change m.ec2 between boots.
func (m *machine) playEC2(i instance) {
	m.ec2 = i
	m.PointAtIMDS()
	var mock *lab.Process
	m.BeforeBoot = func() {
		if mock != nil {
			mock.Stop(syscall.SIGKILL)
		}
		port := "1338"
		if m.ec2.publicIP == "" {
			port = "1339"
			m.hidePublicIP(port)
		}
		mock = startAWSMock(m.t, &m.Host, m.ec2, port)
	}
}

// hidePublicIP serves IMDS through a proxy in front of AWS's mock, which cannot answer 404 for a path by itself.
func (m *machine) hidePublicIP(mockPort string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + mockPort})
	proxy.Transport = &http.Transport{DialContext: m.Dial}
	front := http.NewServeMux()
	front.Handle("/", proxy)
	front.Handle("/latest/meta-data/public-ipv4", http.NotFoundHandler())
	m.Serve("127.0.0.1:1338", front)
}

// startAWSMock runs AWS's mock of IMDS, which gives no notice unless flags ask for one. With its own defaults, the mock
// would give every notice at once.
func startAWSMock(t testing.TB, host *lab.Host, i instance, port string, flags ...string) *lab.Process {
	type tree = standin.Patch
	config, err := json.Marshal(tree{
		"metadata": tree{"values": tree{
			"instance-id": i.id,
			"public-ipv4": i.publicIP,
			"iam-security-credentials": tree{
				"Code":            "Success",
				"AccessKeyId":     i.role.AccessKeyID,
				"SecretAccessKey": i.role.SecretAccessKey,
				"Token":           i.role.SessionToken,
			},
		}},
		"userdata": tree{"values": tree{"userdata": base64.StdEncoding.EncodeToString([]byte(i.userData))}},
	})
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/imds.json", config, 0o600))

	mock := host.Start(append([]string{
		"HOME=" + dir, lab.Part(t, "imds/ec2-metadata-mock"), "--hostname", "127.0.0.1", "--port", port, "--imdsv2",
		"-c", dir + "/imds.json",
		"--mock-delay-sec=9999", "--rebalance-delay-sec=9999", "--asg-termination-delay-sec=9999",
	}, flags...)...)
	lab.Eventually(t, "the IMDS mock listens", func() bool { return host.Reaches("127.0.0.1:" + port) })
	return mock
}

// providerID is the ID that an instance of AWS's mock must get.
func providerID(instanceID string) string {
	return "aws:///us-east-1a/" + instanceID
}
