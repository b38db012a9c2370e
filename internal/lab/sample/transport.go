package sample

import (
	"net/http"
	"net/http/httptest"
)

// InProcess is a transport that hands each request to a handler, so that nothing is dialled.
type InProcess struct{ Handler http.Handler }

// RoundTrip implements http.RoundTripper.
func (p InProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	p.Handler.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}
