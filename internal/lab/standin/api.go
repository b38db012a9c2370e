package standin

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"
)

// Object is any Kubernetes object, in the fields that the lab looks at.
type Object struct {
	Type     string `json:"type,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Message  string `json:"message,omitempty"`
	Metadata struct {
		Name        string                  `json:"name,omitempty"`
		UID         string                  `json:"uid,omitempty"`
		Version     string                  `json:"resourceVersion,omitempty"`
		Deleting    string                  `json:"deletionTimestamp,omitempty"`
		Owners      []struct{ Kind string } `json:"ownerReferences,omitempty"`
		Labels      map[string]string       `json:"labels,omitempty"`
		Annotations map[string]string       `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ProviderID    string  `json:"providerID,omitempty"`
		PodCIDR       string  `json:"podCIDR,omitempty"`
		Unschedulable bool    `json:"unschedulable,omitempty"`
		Taints        []Taint `json:"taints,omitempty"`
		// Renewed is a Lease's.
		Renewed time.Time `json:"renewTime,omitzero"`
	} `json:"spec,omitzero"`
	Status struct {
		Conditions []Condition `json:"conditions,omitempty"`
		Addresses  []Address   `json:"addresses,omitempty"`
		NodeInfo   struct {
			BootID string `json:"bootID,omitempty"`
		} `json:"nodeInfo,omitzero"`
	} `json:"status,omitzero"`
	Data    map[string][]byte `json:"data,omitempty"`
	Items   []Object          `json:"items,omitempty"`
	Subsets []struct {
		Addresses []struct{ IP string }
		Ports     []struct{ Port int }
	} `json:"subsets,omitempty"`
}

// Taint is a Node's taint.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value,omitempty"`
	Effect string `json:"effect"`
}

// Condition is a Node's condition.
type Condition struct {
	Type      string    `json:"type"`
	Status    string    `json:"status"`
	Heartbeat time.Time `json:"lastHeartbeatTime,omitzero"`
}

// Address is a Node's address.
type Address struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

// Ready reports whether a Node is Ready.
func (o Object) Ready() bool {
	for _, condition := range o.Status.Conditions {
		if condition.Type == "Ready" {
			return condition.Status == "True"
		}
	}
	return false
}

// Address returns a Node's addresses of one type, with commas between.
func (o Object) Address(kind string) string {
	var found []string
	for _, address := range o.Status.Addresses {
		if address.Type == kind {
			found = append(found, address.Address)
		}
	}
	return strings.Join(found, ",")
}

// Nodes is the path of the collection of Nodes.
const Nodes = nodes

// NodePath returns the path of one Node.
func NodePath(name string) string { return Nodes + "/" + name }

// Patch is a JSON merge patch, or any object whose fields Object lacks.
type Patch = map[string]any

// API calls the Kubernetes API at Base.
type API struct {
	Base      string
	Transport http.RoundTripper
}

// Call returns the reply and its status, which is 0 if there was none. The body is nil, an Object or a Patch.
func (a API) Call(method, path string, body any) (reply Object, status int) {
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
		return reply, 0
	}
	defer response.Body.Close()
	if response.StatusCode < 300 {
		_ = json.NewDecoder(response.Body).Decode(&reply) // A Status has a "status" of another type.
	}
	return reply, response.StatusCode
}

// asAdmin calls a backend in this process, with every right.
type asAdmin struct{ backend http.Handler }

func (a asAdmin) RoundTrip(request *http.Request) (*http.Response, error) {
	request.Header.Set(userHeader, "system:admin")
	request.Header.Set(groupHeader, "system:masters")
	recorder := httptest.NewRecorder()
	a.backend.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}

func refuse(w http.ResponseWriter, code int, message string, causes ...string) {
	status := Patch{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code}
	for _, cause := range causes {
		status["details"] = Patch{"causes": []Patch{{"reason": cause}}}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status)
}
