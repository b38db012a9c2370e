package server

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/hub/config"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/kube"
)

func checkRestore(s Server, o Options) error {
	if err := checkCanStart(s, o); err != nil {
		return err
	}
	if o.NoStart && !o.DryRun && s.Hub.Serving {
		return errHubRuns
	}
	return checkNoWorker(s)
}

// checkSameCluster refuses to put another cluster in the place of this machine's. A backup from before a rotation of
// k3s's CA is known by the hub's keys.
func checkSameCluster(s Server, r restoration) error {
	if r.ReplaceCluster || !s.K3s.HasRun || (s.Hub.HasKeys && r.HasKeysOf(s.Hub.Identity)) {
		return nil
	}
	api := s.K3s.API(s.Root)
	defer api.Close()
	ca, err := api.CA()
	if err == nil && kube.HashCA(ca) == r.CAHash {
		return nil
	}
	return fault.Usage("the backup is of another cluster than the one on this machine",
		"check the file and the machine; to end this machine's cluster and put that one here, add --replace-cluster")
}

// checkSameRanges fails if k3s would start with other ranges than its Nodes and Services have.
func checkSameRanges(saved, restored config.Config) error {
	if slices.Equal(saved.PodRanges, restored.PodRanges) && slices.Equal(saved.ServiceRanges, restored.ServiceRanges) {
		return nil
	}
	failure := fault.Usage("k3s would start with other ranges than the backup's cluster has",
		"put the server's own k3s config in place, and whatever a link in "+filepath.Dir(k3s.DefaultConfig)+" leads to")
	failure.Why = fmt.Sprintf("the backup has %v for pods and %v for services, and k3s would get %v and %v",
		saved.PodRanges, saved.ServiceRanges, restored.PodRanges, restored.ServiceRanges)
	return failure
}

// checkHasDatastore fails for an archive that has only a link to k3s's data, as an earlier release could write, unless
// that link leads to data here.
func checkHasDatastore(restored Server) error {
	path := filepath.Join(restored.K3s.DataDir, "server/db")
	link, err := os.Readlink(restored.files.At(path))
	if err != nil { // It is no link.
		return nil
	}
	if !filepath.IsAbs(link) {
		link = filepath.Join(filepath.Dir(path), link)
	}
	if entries, err := os.ReadDir(restored.Root.At(link)); err == nil && len(entries) > 0 {
		return nil
	}
	return fault.Usage("the backup has none of k3s's data, but only a link from "+path+" to "+link,
		"put the old server's "+link+" there, and run this again")
}
