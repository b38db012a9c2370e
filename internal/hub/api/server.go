// Package api answers the workers' routes, which docs/protocol.md describes, and those of the admin socket.
package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/hub/control"
	"github.com/wgjoin/wgjoin/internal/hub/metrics"
	"github.com/wgjoin/wgjoin/internal/hub/peerhub"
	"github.com/wgjoin/wgjoin/internal/hub/store"
	"github.com/wgjoin/wgjoin/internal/protocol"
)

// Server applies the registry's rules to requests, and has the controller carry out what they decide.
type Server struct {
	Config   config.Hub
	Store    store.Store
	Control  *control.Controller
	Verifier cloud.Verifier
	// FleetErr is why the controller has to do without the credentials that the hub was given.
	FleetErr error
	Metrics  *metrics.Metrics
	Log      *slog.Logger
	// Started is since when the hub has watched its link.
	Started time.Time
	// Database returns a copy of the store, for a backup.
	Database func(context.Context) ([]byte, error)
	Machine  Machine

	limits     limits
	knownLease atomic.Pointer[knownLease]
}

// caller is who is on the other end of a connection.
type caller struct {
	key     protocol.Fingerprint
	source  netip.Addr
	version protocol.Version
	// settle makes this the one connection that a member keeps open.
	settle func()
}

// Public serves the routes of workers and of other servers, and no others.
func (s *Server) Public() (*http.Server, error) {
	mux, open := http.NewServeMux(), &connections{}
	serveWorker(mux, open, protocol.EnrolRoute, s.enrol) // It checks the protocol itself, to note a refusal.
	serveWorker(mux, open, protocol.ReportRoute, ifServed(s.report))
	serveWorker(mux, open, protocol.NoticeRoute, ifServed(s.notice))
	serveWorker(mux, open, protocol.GoodbyeRoute, ifServed(s.goodbye))
	serveWorker(mux, open, protocol.StatusRoute, ifServed(s.status))
	serveWorker(mux, open, protocol.PeersRoute, ifServed(s.peers))
	serveWorker(mux, open, protocol.LabelsRoute, ifServed(s.marks))
	serveWorker(mux, open, peerhub.OfferRoute, ifServed(s.offer))
	serveWorker(mux, open, peerhub.JoinRoute, ifServed(s.join))
	serveWorker(mux, open, peerhub.GreetRoute, ifServed(s.greet))
	serveWorker(mux, open, peerhub.LeaveRoute, ifServed(s.leave))
	track := func(conn net.Conn, state http.ConnState) {
		open.track(conn, state)
		if state == http.StateNew {
			s.Control.Uplink.Connected(conn)
		}
	}
	attach := func(ctx context.Context, conn net.Conn) context.Context {
		return withHello(open.attach(ctx, conn))
	}
	choose, err := s.certificates()
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true) // One request a connection at a time, so that the limit on connections bounds the work.
	return &http.Server{
		Handler: mux, Protocols: protocols, ConnState: track, ConnContext: attach,
		TLSConfig: &tls.Config{
			MinVersion: tls.VersionTLS13, GetCertificate: choose,
			ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true,
		},
		ReadTimeout: readTimeout, WriteTimeout: readTimeout + workTimeout,
		IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: log.New(io.Discard, "", 0), // Port scanners would fill the journal.
	}, err
}

// certificates shows a previous key, while there is one, to every client that does not say that it trusts the new one.
func (s *Server) certificates() (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	current, err := s.Config.Keys.Certificate()
	previous, hint := current, s.Config.Keys.Fingerprint().Hint()
	if err == nil && s.Config.PreviousFingerprint() != "" {
		previous, err = s.Config.Previous.Certificate()
	}
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		noteHello(hello)
		if slices.Contains(hello.SupportedProtos, hint) {
			return &current, nil
		}
		return &previous, nil
	}, err
}

func serveWorker[In, Out any](mux *http.ServeMux, open *connections, route protocol.Route[In, Out],
	work func(context.Context, caller, In) (Out, error)) {
	mux.HandleFunc("POST "+string(route), func(w http.ResponseWriter, r *http.Request) {
		key := protocol.FingerprintOf(r.TLS.PeerCertificates[0].RawSubjectPublicKeyInfo)
		handle(func(ctx context.Context, in In) (Out, error) {
			defer open.protect(ctx)()
			who := caller{
				key:     key,
				source:  remoteAddr(r.RemoteAddr),
				version: versionOf(r),
				settle:  func() { open.settle(ctx, key) },
			}
			return work(ctx, who, in)
		})(w, r)
	})
}

var errNotJSON = fault.Refusal(protocol.BadRequest,
	"the request is not JSON of this route's form, or is over 32 KiB", "")

// handle reads a JSON request and writes a JSON reply or refusal. Unknown fields are ignored.
func handle[In, Out any](serve func(context.Context, In) (Out, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Work that has begun is finished, even if the caller goes away.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), workTimeout)
		defer cancel()
		var in In
		var out Out
		var err error = errNotJSON
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in) == nil {
			out, err = serve(ctx, in)
		}
		w.Header().Set("Content-Type", "application/json")
		protocol.Announce(w.Header())
		if err != nil {
			w.WriteHeader(statusOf(fault.From(err).Code))
			_ = json.NewEncoder(w).Encode(fault.From(err))
			return
		}
		_ = json.NewEncoder(w).Encode(out) // A node that did not get it asks again.
	}
}

func statusOf(code fault.Code) int {
	switch code {
	case protocol.BadRequest, protocol.WrongProtocol:
		return http.StatusBadRequest
	case protocol.NameTaken, protocol.KeyTaken, protocol.InstanceAlive, protocol.RunsElsewhere, protocol.Outdated:
		return http.StatusConflict
	case protocol.SlowDown:
		return http.StatusTooManyRequests
	case protocol.Unavailable, protocol.NoQuorum, protocol.PoolFull, "":
		return http.StatusServiceUnavailable
	default:
		return http.StatusForbidden
	}
}
