// Package credprovider gives the kubelet passwords for ECR: it is the program that the kubelet calls, and the files
// with which k3s has it do so.
package credprovider

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud/aws"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	apiGroup = "credentialprovider.kubelet.k8s.io/"
	// answerLimit is well below the kubelet's minute, after which it would say only that the program was killed.
	answerLimit = 20 * time.Second
)

type request struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Image      string `json:"image"`
}

// response has no field that the kubelet does not know, since the kubelet would refuse such a response.
type response struct {
	APIVersion    string           `json:"apiVersion"`
	Kind          string           `json:"kind"`
	CacheKeyType  string           `json:"cacheKeyType"`
	CacheDuration string           `json:"cacheDuration,omitempty"`
	Auth          map[string]login `json:"auth,omitempty"`
}

type login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

func parseRequest(data []byte) (request, error) {
	const fix = "the kubelet runs this, and writes a CredentialProviderRequest to its standard input"
	versions := []string{apiGroup + "v1", apiGroup + "v1beta1", apiGroup + "v1alpha1"}

	var r request
	err := json.Unmarshal([]byte(textfile.Clean(data)), &r)
	switch {
	case err != nil || r.Kind != "CredentialProviderRequest":
		return r, fault.Usage("the input is no request for credentials", fix)
	case !slices.Contains(versions, r.APIVersion):
		return r, fault.Usage("the request's apiVersion is not known", "give the provider apiVersion: "+versions[0])
	case r.Image == "":
		return r, fault.Usage("the request names no image", fix)
	}
	return r, nil
}

// Answer reads one request and writes its response. For an image that is not in a private ECR registry, it asks nobody.
func Answer(ctx context.Context, in io.Reader, out io.Writer) error {
	data, err := textfile.ReadAll(in)
	if err != nil {
		return fault.Usage("cannot read the request: "+err.Error(), "")
	}
	r, err := parseRequest(data)
	if err != nil {
		return err
	}

	reply := response{APIVersion: r.APIVersion, Kind: "CredentialProviderResponse", CacheKeyType: "Registry"}
	host, _, _ := strings.Cut(r.Image, "/")
	if registry, private := aws.RegistryAt(host); private {
		ctx, cancel := context.WithTimeout(ctx, answerLimit)
		defer cancel()
		got, err := registry.Login(ctx, "")
		if err != nil {
			return err
		}
		reply.CacheDuration = cacheDuration(got.Expires).String()
		reply.Auth = map[string]login{host: {Username: got.User, Password: got.Password.Reveal()}}
	}
	return json.NewEncoder(out).Encode(reply)
}

// cacheDuration is half of a password's life. That leaves the other half for a pull, and for a clock that is off.
func cacheDuration(expires time.Time) time.Duration {
	const longest = 6 * time.Hour
	half := max(time.Until(expires)/2, 0)
	return min(half, longest).Round(time.Second)
}
