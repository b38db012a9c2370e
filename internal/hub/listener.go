package hub

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// publicServer serves the workers' routes, and no others.
func (h *hub) publicServer() (*http.Server, error) {
	mux, open := http.NewServeMux(), &connections{}
	mux.Handle("POST "+protocol.EnrolPath, forWorker(open, h.enrol))
	mux.Handle("POST "+protocol.ReportPath, forWorker(open, h.report))
	mux.Handle("POST "+protocol.NoticePath, forWorker(open, h.notice))
	mux.Handle("POST "+protocol.GoodbyePath, forWorker(open, h.goodbye))
	mux.Handle("POST "+protocol.StatusPath, forWorker(open, h.status))
	certificate, err := h.identity.Keys.Certificate()
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true) // One request a connection at a time, so that the limit on connections bounds the work.
	return &http.Server{
		Handler:   mux,
		Protocols: protocols,
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate},
			ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		},
		ReadTimeout: readTimeout, WriteTimeout: readTimeout + workTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ConnState: open.track, ConnContext: open.attach,
		ErrorLog: log.New(io.Discard, "", 0), // Port scanners would fill the journal.
	}, err
}

func forWorker[In, Out any](open *connections, serve func(context.Context, caller, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		who := caller{protocol.FingerprintOf(r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo), remoteAddr(r.RemoteAddr)}
		handle(func(ctx context.Context, in In) (Out, error) {
			defer open.protect(ctx)()
			return serve(ctx, who, in)
		})(w, r)
	}
}

// handle reads a JSON request and writes a JSON reply or refusal. Unknown fields are ignored.
func handle[In, Out any](serve func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), workTimeout) // Work that has begun is finished.
		defer cancel()
		var in In
		var out Out
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in)
		if err != nil {
			err = refuse(protocol.BadRequest, "the request is not JSON of this route's form, or is over 32 KiB", "")
		} else {
			out, err = serve(ctx, in)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			failure := fault.From(err)
			w.WriteHeader(statusOf(failure.Code))
			_ = json.NewEncoder(w).Encode(failure)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // A node that did not get it asks again.
	}
}

func statusOf(code fault.Code) int {
	switch code {
	case protocol.BadRequest:
		return http.StatusBadRequest
	case protocol.NameTaken, protocol.KeyTaken, protocol.InstanceAlive:
		return http.StatusConflict
	case protocol.SlowDown:
		return http.StatusTooManyRequests
	case protocol.Unavailable, protocol.PoolFull, "":
		return http.StatusServiceUnavailable
	default:
		return http.StatusForbidden
	}
}
