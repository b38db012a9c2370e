package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// maxReply has room for a list of 10,000 workers.
const maxReply = 4 << 20

// Call posts in as JSON and decodes the reply. A refusal is returned as the *fault.Error in its body.
func (r Route[In, Out]) Call(ctx context.Context, via http.RoundTripper, origin string, in In) (Out, error) {
	var out Out
	request, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	reply, err := post(ctx, via, origin, string(r), request)
	if err != nil {
		return out, err
	}
	err = json.Unmarshal(reply, &out)
	return out, err
}

// post returns the body of a reply whose status is 200.
func post(ctx context.Context, via http.RoundTripper, origin, route string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, origin+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	Announce(request.Header)

	response, err := via.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()

	// A hub that announces no number speaks protocol 1.
	if err := checkHub(Announced(response.Header, 1)); err != nil {
		return nil, err
	}

	reader := io.Reader(response.Body)
	if request.URL.Scheme == "https" { // The admin socket's replies, which hold backups, have no limit.
		reader = http.MaxBytesReader(nil, response.Body, maxReply)
	}
	reply, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}

	switch response.StatusCode {
	case http.StatusOK:
		return reply, nil
	case http.StatusNotFound:
		return nil, unknownRoute(route)
	default:
		return nil, decodeRefusal(response.StatusCode, reply)
	}
}

func decodeRefusal(status int, body []byte) error {
	var refusal fault.Error
	if err := json.Unmarshal(body, &refusal); err != nil || refusal.What == "" {
		return fmt.Errorf("HTTP %d", status)
	}
	return &refusal
}
