package report

import (
	"fmt"
	"io"
)

// Version is the result of `version`.
type Version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// WriteText prints the version for people.
func (v Version) WriteText(w io.Writer) {
	fmt.Fprintf(w, "wgjoin %s (%s, %s)\n", v.Version, v.Go, v.Platform)
}
