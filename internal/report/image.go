package report

import (
	"fmt"
	"io"

	"github.com/wgjoin/wgjoin/internal/fault"
)

// Image is what `install` put in place.
type Image struct {
	WGJoinVersion string `json:"wgjoin-version"`
	K3sVersion    string `json:"k3s-version"`
	Airgap        bool   `json:"airgap"`
}

// WriteText prints the versions.
func (i Image) WriteText(w io.Writer) {
	fmt.Fprintf(w, "Installed wgjoin %s and k3s %s%s. Nothing was started.\n",
		i.WGJoinVersion, i.K3sVersion, pick(i.Airgap, " with its airgap images", ""))
}

// ImageCheck is the verdict on an image.
type ImageCheck struct {
	Fit      bool           `json:"fit"`
	Problems []*fault.Error `json:"problems"`
}

// WriteText prints each problem with its remedy.
func (c ImageCheck) WriteText(w io.Writer) {
	for _, problem := range c.Problems {
		fmt.Fprintln(w, problem)
	}
	fmt.Fprintln(w, pick(c.Fit, "This is fit to be a worker's image.", "This is not fit to be a worker's image."))
}
