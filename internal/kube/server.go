package kube

import (
	"context"
	"encoding/json"
	"net/http"

	"k8s.io/apimachinery/pkg/version"
)

// Get reads a path that is not an object's, such as one of k3s's supervisor.
func (c *Client) Get(ctx context.Context, path string, header http.Header) ([]byte, error) {
	request := c.clientset.CoreV1().RESTClient().Get().AbsPath(path)
	for name, values := range header {
		request.SetHeader(name, values...)
	}
	result := request.Do(quiet(ctx))
	if err := result.Error(); err != nil {
		return nil, about(path, err)
	}
	return result.Raw()
}

// GitVersion returns the server's version, such as v1.34.3+k3s1.
func (c *Client) GitVersion(ctx context.Context) (string, error) {
	body, err := c.Get(ctx, "/version", nil)
	if err != nil {
		return "", err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	return info.GitVersion, err
}

// Ready fails unless the API server and its datastore work.
func (c *Client) Ready(ctx context.Context) error {
	_, err := c.Get(ctx, "/readyz", nil)
	return err
}
