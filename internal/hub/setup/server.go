package setup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/settings"
	"github.com/wgjoin/wgjoin/systemd"
)

// server is the k3s server on this machine, as the operator has it or as it will be.
type server struct {
	unit    systemd.Unit
	command systemd.Command
	// flags are those in force but for ours: files first, then the unit's.
	flags                  []k3s.Setting
	own                    ownConfig
	ownPath, name, dataDir string
	// argsPath is the drop-in for the k3s-arg setting, and args its content, or nil for no such file.
	argsPath         string
	args             []byte
	port             int
	hasRun, usesEtcd bool
	api              *k3s.Server
}

func surveyServer(root host.Root) (*server, error) {
	return survey(root, func(path string) ([]byte, error) {
		data, _ := os.ReadFile(path) // There need be none, and only root can read it.
		return data, nil
	})
}

// surveyServerWith returns the server as it will be with these flags as the k3s-arg setting.
func surveyServerWith(root host.Root, args []k3s.Flag) (*server, error) {
	return survey(root, func(string) ([]byte, error) {
		if len(args) == 0 {
			return nil, nil
		}
		data, err := k3s.ConfigOf(args)
		return append([]byte("# Written by wgjoin, which replaces it, from `hub init --k3s-arg`.\n"), data...), err
	})
}

func survey(root host.Root, args func(path string) ([]byte, error)) (*server, error) {
	unit := host.ServerUnit(root)
	command, err := unit.Command(string(root))
	if err != nil {
		return nil, err
	}
	s := &server{unit: unit, command: command}
	unitFlags, err := k3s.ParseCommand(command.Words, k3s.RoleServer)
	if err != nil {
		return nil, fault.Problems{{Field: "ExecStart", Source: string(unit), Message: err.Error()}}
	}
	path := root.At(cmp.Or(command.Env["K3S_CONFIG_FILE"], k3s.LastFlag(unitFlags, k3s.FlagConfig), k3s.DefaultConfig))
	s.ownPath, s.argsPath = filepath.Join(path+".d", ownName), filepath.Join(path+".d", argsName)
	s.flags, err = k3s.ReadConfig(path, s.ownPath, s.argsPath)
	if err == nil || errors.Is(err, fs.ErrPermission) {
		s.args, err = args(s.argsPath)
	}
	if err == nil {
		s.flags, err = k3s.MergeConfig(s.flags, s.argsPath, s.args)
	}
	if err != nil {
		return nil, fault.Problems{{Field: "k3s's config", Message: err.Error()}}
	}
	for _, flag := range unitFlags {
		s.flags = append(s.flags, k3s.Setting{Flag: flag, File: string(unit), Appends: true})
	}
	if data, err := os.ReadFile(s.ownPath); err == nil {
		_ = yaml.Unmarshal(data, &s.own) // If it is damaged, it is written anew.
	}

	hostname, err := os.Hostname()
	s.name = strings.ToLower(cmp.Or(s.value(k3s.FlagNodeName), command.Env["K3S_NODE_NAME"], hostname))
	s.dataDir = cmp.Or(s.value(k3s.FlagDataDir), command.Env["K3S_DATA_DIR"], k3s.DefaultDataDir)
	s.port, _ = strconv.Atoi(cmp.Or(s.value(k3s.FlagHTTPSListenPort), "6443")) // The config's check reports a bad one.
	s.hasRun, s.api = root.Has(s.dataDir+"/server/tls/server-ca.crt"), k3s.NewServer(root.At(s.dataDir), s.port)
	// k3s makes db/etcd, with a file "name" in it, on SQLite too.
	s.usesEtcd = root.Has(s.etcdData()) ||
		s.hasRun && (s.on(k3s.FlagClusterInit) || k3s.Flag{Value: command.Env["K3S_CLUSTER_INIT"]}.On()) ||
		s.hasRun && s.value(k3s.FlagServer) != ""
	return s, err
}

func (s *server) etcdData() string { return s.dataDir + "/server/db/etcd/member" }

func (s *server) hasExternalStore() bool {
	return cmp.Or(s.value("datastore-endpoint"), s.command.Env["K3S_DATASTORE_ENDPOINT"]) != ""
}

// fixedSince reports what next has otherwise than a server that has run, and that could not survive it.
func (s *server) fixedSince(next *server) (problems fault.Problems) {
	fixed := func(flag k3s.FlagName, was, would string) {
		if s.hasRun && was != would {
			problems.Add(string(settings.K3sArg), "", fmt.Errorf("would change %s from %s to %s, which a server "+
				"that has run cannot follow; the list replaces the last one, so give all of its items",
				flag, was, would))
		}
	}
	ranges := func(of *server, name settings.Name) string { return strings.Join(of.found()[name].Items, ",") }
	fixed(k3s.FlagDataDir, s.dataDir, next.dataDir)
	fixed(k3s.FlagNodeName, s.name, next.name)
	fixed(k3s.FlagClusterCIDR, ranges(s, settings.PodRanges), ranges(next, settings.PodRanges))
	fixed(k3s.FlagServiceCIDR, ranges(s, settings.ServiceRanges), ranges(next, settings.ServiceRanges))
	return problems
}

func (s *server) settings(subject k3s.FlagName) []k3s.Setting {
	return slices.DeleteFunc(slices.Clone(s.flags), func(f k3s.Setting) bool {
		name, _ := f.Subject()
		return name != subject
	})
}

func (s *server) value(subject k3s.FlagName) string {
	return k3s.LastFlag(k3s.FlagsOf(s.flags), subject)
}

func (s *server) on(name k3s.FlagName) bool {
	all := s.settings(name)
	return len(all) > 0 && all[len(all)-1].On()
}

// list returns the items of a flag that may be repeated, or hold commas.
func (s *server) list(name k3s.FlagName) (items []string) {
	for _, setting := range s.settings(name) {
		_, value := setting.Subject()
		items = append(items, strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
	return items
}

// found returns the hub's settings that follow from k3s's flags.
func (s *server) found() settings.Layer {
	layer, usual := settings.Layer{}, k3s.DefaultNetwork()
	layer.Set(settings.K3sDataDir, "k3s", s.dataDir)
	layer.Set(settings.K3sPort, "k3s", strconv.Itoa(s.port))
	layer.Set(settings.PodRanges, "k3s",
		cmp.Or(strings.Join(s.list(k3s.FlagClusterCIDR), ","), usual.Pods[0].String()))
	layer.Set(settings.ServiceRanges, "k3s", cmp.Or(strings.Join(s.list(k3s.FlagServiceCIDR), ","),
		usual.Services[0].String()))
	return layer
}

// ServerNode returns the name of the k3s server's Node, and whether it runs no pods.
func ServerNode(root host.Root) (name string, agentless bool, err error) {
	s, err := surveyServer(root)
	if err != nil {
		return "", false, err
	}
	return s.name, s.on(k3s.FlagDisableAgent), nil
}
