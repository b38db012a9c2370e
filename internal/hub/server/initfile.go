package server

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/settings"
)

// ReadInitFile returns the settings of `hub init --config`. It takes a copy of a hub.yaml too, less what follows from
// k3s.
func ReadInitFile(stdin *settings.Stdin, path string, sink progress.Sink) (settings.Layer, error) {
	data, err := stdin.Read(path)
	if err != nil {
		return nil, fault.Problems{{Field: "config", Message: fmt.Sprintf("cannot read %s: %v", path, err)}}
	}
	document := settings.OfInit().ParseFile(data, path, filepath.Dir(path))
	for _, warning := range document.Warnings {
		sink.Warn("%s", warning)
	}

	fromK3s := []settings.Name{settings.K3sDataDir, settings.K3sPort, settings.PodRanges, settings.ServiceRanges}
	for _, name := range fromK3s {
		if document.Layer.Has(name) {
			sink.Warn("%s (%s) has no effect, since it follows from k3s's flags", name, document.Layer[name].Source)
		}
		delete(document.Layer, name)
	}
	if len(document.Layer) == 0 && len(document.Problems) == 0 {
		document.Problems.Add("config", "", errors.New(path+" has no settings; write them as `name: value` lines"))
	}
	return document.Layer, document.Problems.Err()
}
