package backup

import (
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/report"
)

const (
	lastBackupFile    = host.HubState + "/last-backup.json"
	lastBackupVersion = 1
)

type lastBackup struct {
	Version int `json:"version"`
	report.Backup
}

// Note remembers that a backup has just been saved. It reports no failure: a read-only disk must not fail the backup.
func Note(root host.Root, withK3s bool) {
	made := report.Backup{Made: time.Now().UTC().Truncate(time.Second), WithK3s: withK3s}
	_ = disk.WriteJSON(root.At(lastBackupFile), lastBackup{Version: lastBackupVersion, Backup: made})
}

// Last returns what Note has remembered. It is zero if no backup is known of.
func Last(root host.Root) report.Backup {
	last, _, _ := disk.ReadVersioned[lastBackup](root.At(lastBackupFile), lastBackupVersion, "")
	return last.Backup
}
