package systemd

import (
	"bytes"
	"embed"
	"os"
	"path/filepath"
	"strings"
)

//go:embed units
var embedded embed.FS

// File is a unit file or drop-in as it should be.
type File struct {
	Path    string
	Content []byte
}

// templateK3s is the path of k3s in the embedded files.
const templateK3s = "/usr/local/bin/k3s"

// render returns an embedded file, with each old text replaced as by [strings.NewReplacer].
func render(name string, oldNew ...string) []byte {
	text, _ := embedded.ReadFile("units/" + name) // The tests read each name.
	return []byte(strings.NewReplacer(oldNew...).Replace(string(text)))
}

func unitFile(u Unit, oldNew ...string) File {
	return File{Path: filepath.Join(adminDir, string(u)), Content: render(string(u), oldNew...)}
}

func dropInPath(u Unit) string { return filepath.Join(adminDir, string(u)+".d", dropInName) }

// Ours reports whether the file that is now at f.Path under root was written by wgjoin.
func (f File) Ours(root string) bool {
	data, err := os.ReadFile(filepath.Join(root, f.Path))
	return err == nil && bytes.HasPrefix(data, []byte(ownMark))
}

// ServiceFile returns wgjoin.service. It finds wgjoin on systemd's own search path.
func ServiceFile() File { return unitFile(Service) }

// K3sAgentFile returns the unit for machines where the official installer has written none.
func K3sAgentFile() File { return unitFile(K3sAgent) }

// K3sDropIn returns the drop-in that runs binary with the install env's flags, once wgjoin
// allows it. k3s starts after, and stops before, wgjoin and any units that are given.
func K3sDropIn(binary string, after ...Unit) File {
	templateOrder := "After=" + string(Service)
	order := templateOrder
	for _, unit := range after {
		order += " " + string(unit)
	}
	content := render("wgjoin.conf", templateOrder, order, "ExecStart="+templateK3s, "ExecStart="+binary)
	return File{Path: dropInPath(K3sAgent), Content: content}
}

// HubFile returns wgjoin-hub.service.
func HubFile() File { return unitFile(Hub) }

// K3sServerFile returns the unit that runs binary as a server, where the official installer has written none.
func K3sServerFile(binary string) File { return unitFile(K3sServer, templateK3s, binary) }

// K3sServerDropIn returns the drop-in that starts the server after the hub's link is up.
func K3sServerDropIn() File {
	return File{Path: dropInPath(K3sServer), Content: render("wgjoin-hub.conf")}
}
