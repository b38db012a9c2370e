package settings

import "strings"

// Input is what one call of wgjoin was given.
type Input struct {
	// Given holds the flags, laid over the environment.
	Given Layer
	// InstallExec is INSTALL_K3S_EXEC, which adds to k3s-arg.
	InstallExec string
	// Config is a file to read in place of /etc/wgjoin/config.yaml.
	Config string
	// Root is a prefix for wgjoin's and k3s's own files.
	Root  string
	Stdin *Stdin
}

// FromEnvironment reads the WGJOIN_* variables, and beneath those the variables of k3s and the AWS SDK. An empty
// variable counts as unset.
func FromEnvironment(getenv func(string) string) Layer {
	own := Layer{}
	others := Layer{}
	for _, d := range OfWorker().All {
		readVariable(own, d, d.Name.Variable(), getenv)
		if d.Also != "" {
			readVariable(others, d, d.Also, getenv)
		}
	}
	return Merge(own, others)
}

func readVariable(layer Layer, d Definition, variable string, getenv func(string) string) {
	text := getenv(variable)
	if strings.TrimSpace(text) == "" {
		return
	}
	if d.IsList() {
		layer.Set(d.Name, variable, strings.Fields(text)...)
		return
	}
	layer.Set(d.Name, variable, text)
}
