// Package report holds the results that commands print. Their JSON is a public
// contract: fields may be added, never renamed or removed.
package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/progress"
)

// Node is who a machine is in the cluster.
type Node struct {
	Name       string `json:"name"`
	ProviderID string `json:"provider-id,omitempty"`
	InstanceID string `json:"instance-id,omitempty"`
	Address    string `json:"address,omitempty"`
	ExternalIP string `json:"external-ip,omitempty"`
	Server     string `json:"server,omitempty"`
	Hub        string `json:"hub,omitempty"`
}

// WriteText prints the node's name, for a script to use. The verdict has said the rest.
func (n Node) WriteText(w io.Writer) { fmt.Fprintln(w, n.Name) }

// Plan is what `up` would do.
type Plan struct {
	Node    Node     `json:"node"`
	Changes []string `json:"changes"`
	// InstallEnv has its token masked.
	InstallEnv string `json:"install-env"`
}

// WriteText prints the plan for people.
func (p Plan) WriteText(w io.Writer) {
	writeChanges(w, p.Changes)
	fmt.Fprintf(w, "\nInstall env:\n%s", p.InstallEnv)
}

func writeChanges(w io.Writer, changes []string) {
	if len(changes) == 0 {
		fmt.Fprintln(w, "Nothing would change.")
	} else {
		fmt.Fprintf(w, "Would do:\n  %s\n", strings.Join(changes, "\n  "))
	}
}

// Validation is the verdict on some settings.
type Validation struct {
	Valid    bool           `json:"valid"`
	Problems fault.Problems `json:"problems"`
	Warnings []string       `json:"warnings"`
}

// WriteText prints the verdict for people.
func (v Validation) WriteText(w io.Writer) {
	for _, warning := range v.Warnings {
		fmt.Fprintln(w, "warning: "+warning)
	}
	if v.Valid {
		fmt.Fprintln(w, "The settings are valid.")
	} else {
		fmt.Fprintln(w, v.Problems.Error())
	}
}

// Version describes the binary.
type Version struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// WriteText prints the version for people.
func (v Version) WriteText(w io.Writer) {
	fmt.Fprintf(w, "wgjoin %s (%s, %s)\n", v.Version, v.Go, v.Platform)
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// sheet is a table of names and values.
type sheet struct{ table *tabwriter.Writer }

func newSheet(w io.Writer) sheet { return sheet{newTable(w)} }

// row leaves out a name that has no value.
func (s sheet) row(name, value string) {
	if value != "" {
		fmt.Fprintf(s.table, "%s\t%s\n", name, value)
	}
}

func (s sheet) step(step Step) {
	s.row("  "+string(step.Name), progress.Round(time.Duration(step.Seconds*float64(time.Second))).String())
}

func (s sheet) end() { _ = s.table.Flush() }

// Outcome is the result of a command that changes a machine, or with --dry-run of its plan.
type Outcome struct {
	DryRun  bool     `json:"dry-run"`
	Changes []string `json:"changes"`
	// Summary says how things stand now, and Next what is left for the operator to do.
	Summary string   `json:"summary,omitempty"`
	Next    []string `json:"next"`
}

// WriteText prints what is left to do, after the summary or the plan.
func (o Outcome) WriteText(w io.Writer) {
	if o.DryRun {
		writeChanges(w, o.Changes)
	} else {
		fmt.Fprintln(w, o.Summary)
	}
	for _, next := range o.Next {
		fmt.Fprintf(w, "\n%s\n", next)
	}
}

// Upgrade is the result of `upgrade`.
type Upgrade struct {
	Outcome
	From string `json:"from"`
	To   string `json:"to"`
	// Backup is the file that a server has made first.
	Backup string `json:"backup,omitempty"`
}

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
	Warnings []string       `json:"warnings"`
}

// WriteText prints each problem with its remedy.
func (c ImageCheck) WriteText(w io.Writer) {
	for _, warning := range c.Warnings {
		fmt.Fprintln(w, "warning: "+warning)
	}
	for _, problem := range c.Problems {
		fmt.Fprintln(w, problem)
	}
	fmt.Fprintln(w, pick(c.Fit, "This is fit to be a worker's image.", "This is not fit to be a worker's image."))
}
