package doctor

import (
	"fmt"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
)

// CheckCertificates fails if k3s's certificates have expired, and warns if they soon will. restart is the command that
// restarts k3s on this machine.
func CheckCertificates(expires time.Time, restart string) (string, error) {
	now := time.Now()
	fix := "k3s renews them as it starts, and its pods run on; run: " + restart
	if now.After(expires) {
		return "", fault.New("k3s's certificates expired on "+expires.UTC().Format(time.DateOnly), fix)
	}

	detail := fmt.Sprintf("k3s's certificates have %d days left", k3s.DaysLeft(expires, now))
	if k3s.RenewalDue(expires, k3s.WarningMargin, now) {
		return "", Warn(fault.New(detail, fix))
	}
	return detail, nil
}
