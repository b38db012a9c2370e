package settings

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
