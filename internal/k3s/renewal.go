package k3s

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"time"
)

// k3s's certificates last 365 days, and it renews them only as it starts: an agent at every start, a server when they
// have under 90 days left (120 in later releases). A restart leaves containers running.
const (
	day = 24 * time.Hour
	// ServerMargin is how long before its certificates expire the server is restarted.
	ServerMargin = 85 * day
	// Each worker's margin lies within a month of the least, so that a worker restarts neither with the rest of its
	// group nor with the server.
	leastWorkerMargin  = 45 * day
	workerMarginSpread = 30 * day
	// WarningMargin is how long before expiry `doctor` warns. Every restart should have come well before then.
	WarningMargin = 30 * day
)

// WorkerMargin is how long before its certificates expire the k3s of this node is restarted.
func WorkerMargin(nodeName string) time.Duration {
	sum := sha256.Sum256([]byte(nodeName))
	offset := binary.BigEndian.Uint64(sum[:]) % uint64(workerMarginSpread)
	return leastWorkerMargin + time.Duration(offset)
}

// RenewalDue reports whether a certificate is within its margin. The zero time stands for no certificate.
func RenewalDue(expires time.Time, margin time.Duration, now time.Time) bool {
	return !expires.IsZero() && expires.Sub(now) < margin
}

// NextRenewal returns the earliest time for another restart, in case the last restart has left a certificate within its
// margin. That happens on a server that is set to issue short-lived certificates.
func NextRenewal(expires, now time.Time) time.Time {
	if left := expires.Sub(now); left > 0 {
		return now.Add(min(left/2, day))
	}
	return now.Add(time.Hour)
}

// DaysLeft counts whole days, and is negative for a certificate that has expired.
func DaysLeft(expires, now time.Time) int {
	return int(math.Floor(float64(expires.Sub(now)) / float64(day)))
}
