// Package health decides when a worker must join again. It does no I/O: the daemon tells it what it sees.
package health

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/k3s"
)

// Every is the time from one look to the next.
const Every = 5 * time.Second

// The limits below count looks.
const (
	// silentLooks leaves a server that was knocked at time for WireGuard's own answer, which comes within 10 s.
	silentLooks = 4
	// nodeEvery spares the API server.
	nodeEvery = 3
	// failingLooks outlasts most restarts of the server.
	failingLooks = 3
	// surveyEvery is for what changes seldom.
	surveyEvery = 6
)

// Reason is why the worker must join again. It is empty if all is well.
type Reason string

// Watch follows one join.
type Watch struct {
	// look counts the looks, and silent the looks since the tunnel's counter last moved from received.
	look     int
	silent   int
	received int64

	// readAt is the look of the last read of the Node.
	// failingSince is that of the first read in a row that failed, or 0.
	readAt       int
	failingSince int
	// hadNode says that the Node has existed, and missed that the last read did not find it.
	hadNode bool
	missed  bool

	// renewAfter spaces the restarts for certificates.
	renewAfter time.Time
}

// Start takes the bytes that the tunnel has received, and when the certificate of the node with this name expires.
// expires is zero if k3s has none yet, and so no Node.
func Start(received int64, name string, expires, now time.Time) *Watch {
	w := &Watch{received: received, hadNode: !expires.IsZero()}
	if k3s.RenewalDue(expires, k3s.WorkerMargin(name), now) { // The join has just tried to renew it.
		w.renewAfter = k3s.NextRenewal(expires, now)
	}
	return w
}

// SawTunnel begins a look, with the tunnel's counter. It also says whether the server should be made to answer.
func (w *Watch) SawTunnel(received int64) (why Reason, knock bool) {
	w.look++
	w.silent++
	if received != w.received {
		w.received = received
		w.silent = 0
	}
	if w.silent >= silentLooks {
		return "nothing comes through the tunnel", false
	}
	return "", w.silent > 0
}

// WantsNode reports whether this look should read the Node. Over a tunnel that seems dead, that would only take time.
func (w *Watch) WantsNode() bool {
	return w.silent <= 1 && (w.look-w.readAt >= nodeEvery || w.missed || w.failingSince != 0)
}

// Reading is how a read of the Node came out.
type Reading int

const (
	// Present is a Node that was read.
	Present Reading = iota
	// Absent is the server's answer that there is no such Node.
	Absent
	// Failed is all else: a server that is away, has another CA, or has another address on record for this worker.
	Failed
	// NotYet is a server that answers, where k3s has no certificate to ask with.
	NotYet
)

// SawNode takes a reading.
func (w *Watch) SawNode(reading Reading) Reason {
	gone := w.hadNode && reading == Absent
	if gone && w.missed { // One miss may be `provider-id repair` at work.
		return "its Node is gone"
	}
	w.readAt = w.look
	w.missed = gone
	if reading == Present {
		w.hadNode = true
	}

	if reading != Failed {
		w.failingSince = 0
		return ""
	}
	if w.failingSince == 0 {
		w.failingSince = w.look
	}
	if w.look-w.failingSince >= failingLooks {
		return "its Node cannot be read"
	}
	return ""
}

// WantsSurvey reports whether this look should also take in the CA, the certificate and the public IP.
func (w *Watch) WantsSurvey() bool { return w.look%surveyEvery == 0 }

// SawCertificate takes when the certificate of the node with this name expires.
func (w *Watch) SawCertificate(name string, expires, now time.Time) Reason {
	if k3s.RenewalDue(expires, k3s.WorkerMargin(name), now) && !now.Before(w.renewAfter) {
		return "its certificates are due for renewal"
	}
	return ""
}

const (
	// registerLimit is how long k3s gets from its certificate to its Node, the import of images aside.
	registerLimit = 30 * time.Second
	// repairLimit is how long `provider-id repair` gets to bring back a Node that it has deleted.
	repairLimit = 5 * time.Second
)

// Absence follows the Node of a k3s that is joining. A kubelet registers only once, and a k3s that starts
// with a certificate and no Node never gets as far as the kubelet. The zero value is ready to use.
type Absence struct {
	since time.Time
	seen  bool
}

// Lasts takes whether the Node is there, and whether it is known to be missing. It reports whether it is gone for good.
func (a *Absence) Lasts(present, missing bool, now time.Time) bool {
	a.seen = a.seen || present
	if !missing {
		a.since = time.Time{}
		return false
	}
	if a.since.IsZero() {
		a.since = now
	}

	limit := registerLimit
	if a.seen {
		limit = repairLimit
	}
	return now.Sub(a.since) >= limit
}
