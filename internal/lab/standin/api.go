package standin

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
)

const (
	// Nodes is the path of the collection of Nodes.
	Nodes = "/api/v1/nodes"
	// Pods is the path of the default namespace's pods. The in-memory API has no others.
	Pods = "/api/v1/namespaces/default/pods"

	secrets = "/api/v1/namespaces/kube-system/secrets"
)

// NodePath returns the path of one Node.
func NodePath(name string) string { return Nodes + "/" + name }

func secretPath(name string) string { return secrets + "/" + name }

// API calls the Kubernetes API at Base.
type API struct {
	Base      string
	Transport http.RoundTripper
}

// Call returns the reply and its status, which is 0 if there was no reply. The body is nil, an Object or a Patch.
func (a API) Call(method, path string, body any) (Object, int) {
	var content io.Reader = http.NoBody
	if body != nil {
		content = bytes.NewReader(must(json.Marshal(body)))
	}
	request := must(http.NewRequest(method, a.Base+path, content))
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}

	response, err := a.Transport.RoundTrip(request)
	if err != nil {
		return Object{}, 0
	}
	defer response.Body.Close()

	var reply Object
	if response.StatusCode < 300 {
		// Not every reply fits an Object. In a Status, for one, the field "status" is a string.
		_ = json.NewDecoder(response.Body).Decode(&reply)
	}
	return reply, response.StatusCode
}

// ensureExists tries to create an object until the collection has one of that name, new or from an earlier start.
func (a API) ensureExists(collection string, object any) {
	waitUntil(func() bool {
		_, status := a.Call(http.MethodPost, collection, object)
		return status == http.StatusCreated || status == http.StatusConflict
	})
}

// adminTransport calls a backend in this process, with every right.
type adminTransport struct {
	backend http.Handler
}

func (a adminTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set(userHeader, adminUser)
	request.Header.Set(groupHeader, adminGroup)
	recorder := httptest.NewRecorder()
	a.backend.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}
