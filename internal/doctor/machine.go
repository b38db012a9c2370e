package doctor

import (
	"fmt"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
)

const (
	// leastRoom is what a write of wgjoin's state needs, with a margin.
	leastRoom = 64 << 10
	// lowPercent is above the 5% at which k3s has the kubelet evict pods.
	lowPercent = 10
)

// CheckDisks looks at the file system that holds each of these folders, or would.
func CheckDisks(dirs ...string) (string, error) {
	var low error
	for _, dir := range dirs {
		for !disk.Exists(dir) && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
		var stat unix.Statfs_t
		if err := unix.Statfs(dir, &stat); err != nil {
			return "", fmt.Errorf("%s: %w", dir, err)
		}
		what, free := "the disk that holds "+dir, "free some space there; see: df -h "+dir
		switch {
		case stat.Flags&unix.ST_RDONLY != 0:
			return "", fault.New(what+" is read-only", "mount it writable; if it was, see why that changed in: dmesg")
		case stat.Blocks > 0 && stat.Bavail*uint64(stat.Bsize) < leastRoom:
			return "", fault.New(what+" is full", free)
		case stat.Files > 0 && stat.Ffree == 0:
			return "", fault.New(what+" is full: it has no free inode", "remove some files there; see: df -i "+dir)
		case stat.Bavail*100 < stat.Blocks*lowPercent:
			what = fmt.Sprintf("%s has %d%% free, and the kubelet evicts pods at 5%%",
				what, stat.Bavail*100/stat.Blocks)
			low = Warn(fault.New(what, free))
		}
	}
	return "there is room for wgjoin and k3s", low
}

// CheckCertificates takes when k3s's expire, and the command that restarts it.
func CheckCertificates(expires time.Time, restart string) (string, error) {
	days := k3s.DaysLeft(expires, time.Now())
	fix := "k3s renews them as it starts, and its pods run on; run: " + restart
	text := fmt.Sprintf("k3s's certificates have %d days left", days)
	switch {
	case time.Now().After(expires):
		return "", fault.New("k3s's certificates expired on "+expires.UTC().Format(time.DateOnly), fix)
	case k3s.RenewalDue(expires, k3s.WarningMargin, time.Now()):
		return "", Warn(fault.New(text, fix))
	default:
		return text, nil
	}
}
