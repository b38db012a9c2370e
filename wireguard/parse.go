package wireguard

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

	"golang.org/x/sys/unix"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

// maxProblems ends the reading of something that is plainly not a wg-quick file.
const maxProblems = 20

var ignoredKeys = []string{"DNS", "PreUp", "PostUp", "PreDown", "PostDown", "SaveConfig"}

// Parse reads a wg-quick file. The error joins one error for each problem; none of them repeats a key.
func Parse(data []byte) (*Config, error) {
	if len(data) > textfile.MaxSize {
		return nil, textfile.ErrTooLarge
	}
	p := parser{config: &Config{MTU: defaultMTU, table: unix.RT_TABLE_MAIN}, seen: map[string]bool{}}
	for line := range strings.Lines(textfile.Clean(data)) {
		p.line++
		if err := p.readLine(line); err != nil {
			p.problems = append(p.problems, fmt.Errorf("line %d: %w", p.line, err))
			if errors.As(err, new(limitError)) {
				return nil, errors.Join(p.problems...)
			}
		}
		if len(p.problems) == maxProblems {
			return nil, errors.Join(append(p.problems, errors.New("too many problems to go on; is this a wg-quick file?"))...)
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
	return fmt.Sprintf("more than the limit of %d %s; a worker needs only its own address, the server and the tunnel's range", e.most, e.of)
}

type section int

const (
	noSection section = iota
	interfaceSection
	peerSection
)

type parser struct {
	config  *Config
	section section
	line    int
	seen    map[string]bool // [Interface] keys, even with a bad value, so that one fault is one problem
	drafts  []peerDraft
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
	case p.section == noSection:
		return errors.New("a key comes before any section; start the file with [Interface]")
	case p.section == interfaceSection:
		p.seen[key] = true
		if i := slices.IndexFunc(ignoredKeys, func(k string) bool { return strings.EqualFold(k, key) }); i >= 0 {
			if !slices.Contains(p.config.ignored, ignoredKeys[i]) && !strings.EqualFold(value, "false") {
				p.config.ignored = append(p.config.ignored, ignoredKeys[i])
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
		err = p.config.peers[len(p.config.peers)-1].set(key, dropSpace(value))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", strings.Trim(strconv.Quote(name), `"`), err)
	}
	return nil
}

func (p *parser) readHeading(heading string) error {
	switch heading {
	case "":
	case "[interface]":
		p.section = interfaceSection
	case "[peer]":
		if len(p.config.peers) == maxPeers {
			return limitError{maxPeers, "peers"}
		}
		p.section = peerSection
		p.config.peers = append(p.config.peers, peer{keepalive: defaultKeepalive})
		p.drafts = append(p.drafts, peerDraft{line: p.line, allowed: prefixSet{}})
	default:
		return errors.New("expected [Interface], [Peer] or Key = value; comments start with #")
	}
	return nil
}

func (c *Config) set(key, value string) (err error) {
	if key == "address" {
		return c.addAddresses(value)
	}
	switch value = dropSpace(value); key {
	case "privatekey":
		_, err = parseKey(value)
		c.privateKey = secret.New(value)
	case "listenport":
		c.listenPort, err = parseNumber(value, 0)
	case "mtu":
		c.MTU, err = parseNumber(value, 576)
	case "fwmark":
		c.fwMark, err = parseMark(strings.ToLower(value))
	case "table":
		c.table, err = parseTable(strings.ToLower(value))
	default:
		err = errors.New("not a key of [Interface]; check its spelling and section")
	}
	return err
}

func (c *Config) addAddresses(list string) error {
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address, err := parsePrefix(item)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(c.addresses, func(p netip.Prefix) bool { return p.Addr() == address.Addr() && p != address }) {
			return fmt.Errorf("%s is given twice; keep one", address.Addr())
		}
		if !slices.Contains(c.addresses, address) {
			c.addresses = append(c.addresses, address)
		}
		if len(c.addresses) > maxAddresses {
			return limitError{maxAddresses, "addresses"}
		}
	}
	return nil
}

func (p *peer) set(key, value string) (err error) {
	switch key {
	case "publickey":
		p.publicKey, err = parseKey(value)
	case "presharedkey":
		_, err = parseKey(value)
		p.presharedKey = secret.New(value)
	case "endpoint":
		p.endpoint, err = parseEndpoint(value)
	case "persistentkeepalive":
		var seconds int
		if !strings.EqualFold(value, "off") {
			seconds, err = parseNumber(value, 0)
		}
		p.keepalive = time.Duration(seconds) * time.Second
	default:
		err = errors.New("not a key of [Peer]; check its spelling and section")
	}
	return err
}

func (p *parser) addAllowedIPs(list string) error {
	allowed := p.drafts[len(p.drafts)-1].allowed
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		if p.ranges++; p.ranges > maxAllowedIPs {
			return limitError{maxAllowedIPs, "ranges in all peers"}
		}
		item, remove := strings.CutPrefix(strings.TrimPrefix(item, "+"), "-")
		prefix, err := parsePrefix(item)
		switch {
		case err != nil:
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
	c := p.config
	add := func(format string, args ...any) { p.problems = append(p.problems, fmt.Errorf(format, args...)) }
	if !p.seen["privatekey"] {
		add("[Interface] has no PrivateKey; make one with: wg genkey")
	}
	if len(c.addresses) == 0 && (!p.seen["address"] || len(p.problems) == 0) {
		add("[Interface] has no Address; add this machine's address on the tunnel, such as 10.207.0.2/16")
	}
	if len(c.peers) == 0 {
		add("there is no [Peer]; add the server as one")
	}

	own := revealKey(c.privateKey).PublicKey()
	keys, owners := map[wgtypes.Key]int{}, map[netip.Prefix]int{}
	for i := range c.peers {
		peer, line := &c.peers[i], p.drafts[i].line
		switch first, twice := keys[peer.publicKey]; {
		case !p.drafts[i].hasKey:
			add("line %d: this [Peer] has no PublicKey; add it", line)
		case peer.publicKey == own:
			add("line %d: this [Peer] has this machine's own public key; give the server's", line)
		case twice && peer.publicKey != wgtypes.Key{}:
			add("line %d: this [Peer] has the same PublicKey as the one at line %d; merge them", line, first)
		}
		keys[peer.publicKey] = line

		peer.allowedIPs = slices.SortedFunc(maps.Keys(p.drafts[i].allowed), netip.Prefix.Compare)
		for _, prefix := range peer.allowedIPs {
			owners[prefix] = i
		}
	}
	for i := range c.peers {
		// As in WireGuard, a prefix that is given twice belongs to the later peer.
		c.peers[i].allowedIPs = slices.DeleteFunc(c.peers[i].allowedIPs, func(p netip.Prefix) bool { return owners[p] != i })
	}
	checkLoop := c.loopCheck()
	for i, peer := range c.peers {
		if endpoint, err := netip.ParseAddrPort(peer.endpoint); err == nil {
			if err := checkLoop(endpoint.Addr()); err != nil {
				add("line %d: %w", p.drafts[i].line, err)
			}
		}
	}
}
