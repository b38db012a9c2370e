// Package health decides when a worker must join again. It does no I/O: the daemon tells it what it sees.
package health

import (
	"cmp"
	"time"

	"github.com/wgjoin/wgjoin/internal/k3s"
)

// Every is the time from one look to the next.
const Every = 5 * time.Second

// These count looks.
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

// Reason is why the worker must join again. It is empty if it need not.
type Reason string

// Watch follows one join.
type Watch struct {
	look, silent int
	received     int64
	// readAt is the look of the last read of the Node, and failingSince that of the first of those that have failed.
	readAt, failingSince int
	hadNode, missed      bool
	// renewAfter spaces the restarts for certificates.
	renewAfter time.Time
}

// Start takes the bytes that the tunnel has received, and when the certificate of the node with this name expires.
// That is zero if k3s has none yet, and so no Node.
func Start(received int64, name string, expires, now time.Time) *Watch {
	w := &Watch{received: received, hadNode: !expires.IsZero()}
	if k3s.RenewalDue(expires, k3s.WorkerMargin(name), now) { // The join has just tried that.
		w.renewAfter = k3s.NextRenewal(expires, now)
	}
	return w
}

// SawTunnel begins a look, with the tunnel's counter. It also says whether the server should be made to answer.
func (w *Watch) SawTunnel(received int64) (_ Reason, knock bool) {
	w.look++
	w.silent++
	if received != w.received {
		w.received, w.silent = received, 0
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

// The readings.
const (
	Present Reading = iota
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
	w.readAt, w.missed, w.hadNode = w.look, gone, w.hadNode || reading == Present
	if reading != Failed {
		w.failingSince = 0
	} else if w.failingSince = cmp.Or(w.failingSince, w.look); w.look-w.failingSince >= failingLooks {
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

// Lasts takes whether the Node is there, and whether it is known to be missing. It reports whether that is for good.
func (a *Absence) Lasts(present, missing bool, now time.Time) bool {
	a.seen = a.seen || present
	if !missing {
		a.since = time.Time{}
		return false
	}
	a.since = cmp.Or(a.since, now)
	return now.Sub(a.since) >= registerLimit || a.seen && now.Sub(a.since) >= repairLimit
}
