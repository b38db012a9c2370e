package netmap

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// maxProblems ends the reading of something that is plainly not a wg-quick file.
const maxProblems = 20

var errTooMany = errors.New("too many problems to go on; is this a wg-quick file?")

var ignoredKeys = []string{"DNS", "PreUp", "PostUp", "PreDown", "PostDown", "SaveConfig"}

// ParseWGQuick reads a wg-quick file. The error joins one error for each problem; none of them repeats a key.
func ParseWGQuick(data []byte) (*NetMap, error) {
	if len(data) > textfile.MaxSize {
		return nil, textfile.ErrTooLarge
	}
	p := parser{config: &NetMap{MTU: defaultMTU, Table: mainTable}, seen: map[string]bool{}}
	for line := range strings.Lines(textfile.Clean(data)) {
		p.line++
		if err := p.readLine(line); err != nil {
			p.problems = append(p.problems, fmt.Errorf("line %d: %w", p.line, err))
			if errors.As(err, new(limitError)) {
				return nil, errors.Join(p.problems...)
			}
		}
		if len(p.problems) == maxProblems {
			return nil, errors.Join(append(p.problems, errTooMany)...)
		}
	}
	p.checkWhole()
	if err := errors.Join(p.problems...); err != nil {
		return nil, err
	}
	return p.config, nil
}

// limitError ends the reading at once.
type limitError struct {
	most int
	of   string
}

func (e limitError) Error() string {
	const fix = "a worker needs only its own address, the server and the tunnel's range"
	return fmt.Sprintf("more than the limit of %d %s; %s", e.most, e.of, fix)
}

// The headings of the two sections, in lower case.
const (
	interfaceSection = "[interface]"
	peerSection      = "[peer]"
)

type parser struct {
	config  *NetMap
	section string // empty before the first heading
	line    int
	seen    map[string]bool // [Interface] keys, even with a bad value, so that one fault is one problem
	drafts  []peerDraft
	hooks   hooks
	// ranges counts the items of AllowedIPs.
	ranges   int
	problems []error
}

// peerDraft is what is known of a peer only while the file is read.
type peerDraft struct {
	line    int
	hasKey  bool
	allowed prefixSet
}

func (p *parser) readLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	name, value, isPair := strings.Cut(line, "=")
	name, value = dropSpace(name), strings.TrimSpace(value)
	key := strings.ToLower(name)
	switch {
	case !isPair:
		return p.readHeading(key)
	case p.section == "":
		return errors.New("a key comes before any section; start the file with [Interface]")
	case p.section == interfaceSection:
		p.seen[key] = true
		if i := slices.IndexFunc(ignoredKeys, func(k string) bool { return strings.EqualFold(k, key) }); i >= 0 {
			if p.hooks.read(ignoredKeys[i], value) {
				return nil
			}
			if !slices.Contains(p.config.Ignored, ignoredKeys[i]) && !strings.EqualFold(value, "false") {
				p.config.Ignored = append(p.config.Ignored, ignoredKeys[i])
			}
			return nil
		}
	case key == "publickey":
		p.drafts[len(p.drafts)-1].hasKey = true
	}

	// A line that is only a key splits at its final "=", so a long name may be a secret.
	if len(name) > len("PersistentKeepalive")+2 {
		return errors.New("not of the form Key = value; is a long line broken in two?")
	}
	err := textfile.CheckFilled(value)
	switch {
	case err != nil:
	case p.section == interfaceSection:
		err = p.config.set(key, value)
	case key == "allowedips":
		err = p.addAllowedIPs(dropSpace(value))
	default:
		err = p.config.Peers[len(p.config.Peers)-1].set(key, dropSpace(value))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", strings.Trim(strconv.Quote(name), `"`), err)
	}
	return nil
}

func (p *parser) readHeading(heading string) error {
	switch heading {
	case "":
	case interfaceSection:
		p.section = interfaceSection
	case peerSection:
		if len(p.config.Peers) == maxPeers {
			return limitError{maxPeers, "peers"}
		}
		p.section = peerSection
		p.config.Peers = append(p.config.Peers, Peer{Keepalive: defaultKeepalive})
		p.drafts = append(p.drafts, peerDraft{line: p.line, allowed: prefixSet{}})
	default:
		return errors.New("expected [Interface], [Peer] or Key = value; comments start with #")
	}
	return nil
}

func (m *NetMap) set(key, value string) (err error) {
	if key == "address" {
		return m.addAddresses(value)
	}
	value = dropSpace(value)
	switch key {
	case "privatekey":
		_, err = parseKey(value)
		m.PrivateKey = secret.New(value)
	case "listenport":
		m.ListenPort, err = parseNumber(value, 0)
	case "mtu":
		m.MTU, err = parseNumber(value, 576)
	case "fwmark":
		m.FirewallMark, err = parseMark(strings.ToLower(value))
	case "table":
		m.Table, err = parseTable(strings.ToLower(value))
	default:
		err = errors.New("not a key of [Interface]; check its spelling and section")
	}
	return err
}

func (m *NetMap) addAddresses(list string) error {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address, err := parsePrefix(item)
		if err != nil {
			return err
		}
		conflicts := func(p netip.Prefix) bool { return p.Addr() == address.Addr() && p != address }
		if slices.ContainsFunc(m.Addresses, conflicts) {
			return fmt.Errorf("%s is given twice; keep one", address.Addr())
		}
		if !slices.Contains(m.Addresses, address) {
			m.Addresses = append(m.Addresses, address)
		}
		if len(m.Addresses) > maxAddresses {
			return limitError{maxAddresses, "addresses"}
		}
	}
	return nil
}

func (p *Peer) set(key, value string) (err error) {
	switch key {
	case "publickey":
		p.PublicKey, err = parseKey(value)
	case "presharedkey":
		_, err = parseKey(value)
		p.PresharedKey = secret.New(value)
	case "endpoint":
		p.Endpoint, err = parseEndpoint(value)
	case "persistentkeepalive":
		var seconds int
		if !strings.EqualFold(value, "off") {
			seconds, err = parseNumber(value, 0)
		}
		p.Keepalive = time.Duration(seconds) * time.Second
	default:
		err = errors.New("not a key of [Peer]; check its spelling and section")
	}
	return err
}

func (p *parser) addAllowedIPs(list string) error {
	allowed := p.drafts[len(p.drafts)-1].allowed
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		p.ranges++
		if p.ranges > maxAllowedIPs {
			return limitError{maxAllowedIPs, "ranges in all peers"}
		}
		item, remove := strings.CutPrefix(strings.TrimPrefix(item, "+"), "-")
		prefix, err := parsePrefix(item)
		switch {
		case err != nil && !isDefault(prefix): // That is narrowed once Address is known.
			return err
		case remove:
			delete(allowed, prefix.Masked())
		default:
			allowed[prefix.Masked()] = true
		}
	}
	return nil
}

func (p *parser) checkWhole() {
	m := p.config
	add := func(format string, args ...any) { p.problems = append(p.problems, fmt.Errorf(format, args...)) }
	if !p.seen["privatekey"] && p.hooks.privateKey != "" {
		add("[Interface] gets its key from a %s line, and wgjoin runs no hooks; "+
			"put that same key in PrivateKey, since the server would not know a new one", p.hooks.privateKey)
	} else if !p.seen["privatekey"] {
		add("[Interface] has no PrivateKey; make one with: wg genkey")
	}
	if len(m.Addresses) == 0 && (!p.seen["address"] || len(p.problems) == 0) {
		add("[Interface] has no Address; add this machine's address on the tunnel, such as 10.207.0.2/16")
	}
	if len(m.Peers) == 0 {
		add("there is no [Peer]; add the server as one")
	}
	for i, draft := range p.drafts {
		if !draft.hasKey {
			add("line %d: this [Peer] has no PublicKey; add it", draft.line)
		}
		if err := m.narrow(draft.allowed); err != nil {
			add("line %d: AllowedIPs of this [Peer]: %w", draft.line, err)
		}
		m.Peers[i].AllowedIPs = slices.SortedFunc(maps.Keys(draft.allowed), netip.Prefix.Compare)
	}
	p.hooks.apply(m)
	place := func(peer int) string { return fmt.Sprint("line ", p.drafts[peer].line) }
	p.problems = append(p.problems, m.checkPeers(place)...)
}

// narrow replaces each default route among a peer's ranges by the ranges of Address, and fails if that has none.
func (m *NetMap) narrow(allowed prefixSet) error {
	for _, wide := range slices.SortedFunc(maps.Keys(allowed), netip.Prefix.Compare) {
		if !isDefault(wide) {
			continue
		}
		delete(allowed, wide)
		isRange := func(address netip.Prefix) bool { return !address.IsSingleIP() }
		if len(m.Addresses) > 0 && !slices.ContainsFunc(m.Addresses, isRange) {
			return errAllTraffic(wide)
		}
		for _, address := range m.Addresses {
			if !address.IsSingleIP() && wide.Contains(address.Addr()) {
				allowed[address.Masked()] = true
			}
		}
		if !slices.Contains(m.Narrowed, wide) {
			m.Narrowed = append(m.Narrowed, wide)
		}
	}
	return nil
}
