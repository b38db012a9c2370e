package spec

import (
	"fmt"
	"slices"

	"github.com/wgjoin/wgjoin/internal/k3s"
)

// Size is an amount of a machine.
type Size struct{ MemoryMiB, MilliCPU int }

// EvictionMiB is the free memory below which the kubelet evicts pods.
const EvictionMiB = 100

// Reserved is what the system keeps of a machine of this size. The Terraform module's tags repeat the formula.
// Half of the memory is the most, since the kubelet does not start with nothing left for pods.
func (s Size) Reserved() Size {
	return Size{min(256+s.MemoryMiB/20, 4096, s.MemoryMiB/2), min(50+s.MilliCPU/100, 250)}
}

// reserves is decided once, before the first join: pods that run already may need all that their Node has offered.
func (s Spec) reserves() bool {
	return s.Instance.ID != "" && (s.Saved.Reserves || s.Saved.Name == "" && s.Machine.CertName == "")
}

// OperatorsFlags are all that k3s gets from others than wgjoin.
func (s Spec) OperatorsFlags() []k3s.Flag {
	return slices.Concat(k3s.FlagsOf(s.Machine.K3sConfig), s.Machine.UnitFlags, s.Flags)
}

// reservations leave out what the operator has a word on. A second reservation would add to theirs.
func (s Spec) reservations() (flags []k3s.Flag) {
	if !s.reserves() || s.Machine.Size.MemoryMiB == 0 {
		return nil
	}
	add := func(format string, args ...any) {
		flags = append(flags, k3s.Flag{Name: k3s.FlagKubeletArg, Value: fmt.Sprintf(format, args...)})
	}
	kept := s.Machine.Size.Reserved()
	if !s.Machine.Kubelet.Reserves {
		add("system-reserved=cpu=%dm,memory=%dMi", kept.MilliCPU, kept.MemoryMiB)
	}
	if !s.Machine.Kubelet.Evicts { // The flag replaces all of k3s's thresholds, so those for the disks are repeated.
		add("eviction-hard=imagefs.available<5%%,nodefs.available<5%%,memory.available<%dMi", EvictionMiB)
	}
	return flags
}
