package firewall

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/nftables"

	"github.com/wgjoin/wgjoin/internal/disk"
)

// k3sRule matches the lines of iptables-save that k3s's own uninstall drops.
var k3sRule = regexp.MustCompile(`(?m)^.*(KUBE-|CNI-|(?i:flannel)).*\n`)

// RemoveK3s removes the rules of kube-proxy, flannel and the CNI plugins, which outlive k3s. It uses the machine's
// iptables as k3s has, and where there is none the one that k3s brings in the folder bundled.
func RemoveK3s(ctx context.Context, bundled string) error {
	return errors.Join(removeK3sTables(),
		removeK3sRules(ctx, bundled, "iptables"), removeK3sRules(ctx, bundled, "ip6tables"))
}

// removeK3sTables is for the modes of kube-proxy and flannel that use nftables itself.
func removeK3sTables() error {
	conn := &nftables.Conn{}
	tables, err := conn.ListTables()
	for _, table := range tables {
		if slices.Contains([]string{"kube-proxy", "flannel-ipv4", "flannel-ipv6"}, table.Name) {
			conn.DelTable(table)
		}
	}
	err = classify(cmp.Or(err, conn.Flush()))
	if errors.Is(err, ErrUnavailable) {
		return nil
	}
	return err
}

func removeK3sRules(ctx context.Context, bundled, program string) error {
	if _, err := exec.LookPath(program + "-save"); err != nil {
		program = filepath.Join(bundled, program)
		if !disk.Exists(program + "-save") {
			return nil // Then k3s has had none to make rules with.
		}
	}
	rules, err := exec.CommandContext(ctx, program+"-save").Output()
	if err != nil {
		return fmt.Errorf("%s-save: %w", program, err)
	}
	if !k3sRule.Match(rules) {
		return nil
	}
	restore := exec.CommandContext(ctx, program+"-restore")
	restore.Stdin = bytes.NewReader(k3sRule.ReplaceAll(rules, nil))
	if out, err := restore.CombinedOutput(); err != nil {
		return fmt.Errorf("%s-restore: %w: %.200q", program, err, out)
	}
	return nil
}
