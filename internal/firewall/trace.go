package firewall

import (
	"bytes"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/wgjoin/wgjoin/internal/host/netdump"
)

// Blocker returns the nftables chain that is sure to drop p. A rule that cannot be judged may match or not, so a packet
// that has any way through counts as passing.
func Blocker(p Packet) (chain Chain, blocked bool, err error) {
	return newTracer(realKernel(), p, kernelLinkIndex).blocker()
}

func kernelLinkIndex(name string) []byte {
	link, err := netdump.Link(name)
	if err != nil || link == nil {
		return nil
	}
	return nativeWord(uint32(link.Attrs().Index))
}

// outcomes is the set of things that may happen to a packet.
type outcomes uint8

const (
	accepted outcomes = 1 << iota
	dropped
	// returned means that the packet leaves the chain without a verdict.
	returned
	// nextRule means that the packet goes on to the chain's next rule.
	nextRule
)

func (o outcomes) has(outcome outcomes) bool { return o&outcome != 0 }

// testResult is what one test of a rule says of a packet.
type testResult int

const (
	matches testResult = iota
	doesNotMatch
	// mayMatch is the result of a test that the tracer cannot judge.
	mayMatch
)

func matchesIf(condition bool) testResult {
	if condition {
		return matches
	}
	return doesNotMatch
}

// tracer follows one packet through the ruleset, along every way that the packet may take.
type tracer struct {
	nft    kernel
	packet Packet
	// linkIndex returns a link's index as a register holds it, or nil if that is not known.
	linkIndex func(name string) []byte
	traced    map[Chain]outcomes
}

func newTracer(nft kernel, p Packet, linkIndex func(string) []byte) *tracer {
	return &tracer{nft: nft, packet: p, linkIndex: linkIndex, traced: map[Chain]outcomes{}}
}

func (t *tracer) blocker() (Chain, bool, error) {
	hook := nftables.ChainHookInput
	if t.packet.Out != "" {
		hook = nftables.ChainHookForward
	}
	chains, err := filterChains(t.nft, hook, false)
	if err != nil {
		return Chain{}, false, err
	}

	for _, chain := range chains {
		possible := t.traceChain(chain)
		mayPass := possible.has(accepted) || possible.has(returned) && !dropsByPolicy(chain)
		if !mayPass {
			return nameOf(chain), true, nil
		}
	}
	return Chain{}, false, nil
}

// traceChain needs no limit on depth, because the kernel refuses loops.
func (t *tracer) traceChain(chain *nftables.Chain) outcomes {
	name := nameOf(chain)
	if possible, found := t.traced[name]; found {
		return possible
	}
	possible := t.traceRules(chain)
	t.traced[name] = possible
	return possible
}

func (t *tracer) traceRules(chain *nftables.Chain) outcomes {
	rules, err := readRules(t.nft, chain)
	if err != nil { // The library cannot parse every expression, and a chain that holds such a one may accept.
		return accepted
	}

	var possible outcomes
	for _, rule := range rules {
		result := t.traceRule(chain.Table, rule)
		possible |= result &^ nextRule
		if !result.has(nextRule) {
			return possible
		}
	}
	return possible | returned
}

func (t *tracer) traceRule(table *nftables.Table, rule *nftables.Rule) outcomes {
	var possible outcomes
	var register []byte // nil while its content is not known
	for _, e := range rule.Exprs {
		if value, isLoad := t.load(e, register); isLoad {
			register = value
			continue
		}
		if verdict, isVerdict := t.verdict(table, e); isVerdict {
			return possible | verdict
		}

		switch t.test(table, e, register) {
		case doesNotMatch:
			return nextRule
		case mayMatch:
			possible = nextRule
		}
		register = nil
	}
	return nextRule
}

// load returns what the register holds after an expression that writes to it.
func (t *tracer) load(e expr.Any, register []byte) (value []byte, isLoad bool) {
	switch e := e.(type) {
	case *expr.Meta:
		return t.packet.meta(e.Key, t.linkIndex), true
	case *expr.Payload:
		return t.packet.payload(e), true
	case *expr.Ct:
		return conntrack(e.Key), true
	case *expr.Bitwise:
		return bitwise(e, register), true
	default:
		return nil, false
	}
}

// verdict returns the outcomes of an expression that ends a rule.
func (t *tracer) verdict(table *nftables.Table, e expr.Any) (possible outcomes, isVerdict bool) {
	switch e := e.(type) {
	case *expr.Verdict:
		return t.follow(table, e), true
	case *expr.Reject:
		return dropped, true
	case *expr.Target:
		if e.Name == "REJECT" {
			return dropped, true
		}
	case *expr.Queue:
		return accepted | nextRule, true
	case *expr.Lookup:
		if e.IsDestRegSet { // A verdict map may say anything.
			return accepted | nextRule, true
		}
	}
	return 0, false
}

func (t *tracer) follow(table *nftables.Table, verdict *expr.Verdict) outcomes {
	target := &nftables.Chain{Table: table, Name: verdict.Chain}
	switch verdict.Kind {
	case expr.VerdictDrop:
		return dropped
	case expr.VerdictReturn:
		return returned
	case expr.VerdictContinue:
		return nextRule
	case expr.VerdictGoto:
		return t.traceChain(target)
	case expr.VerdictJump:
		inner := t.traceChain(target)
		if inner.has(returned) {
			return inner&^returned | nextRule
		}
		return inner
	default:
		return accepted
	}
}

// test judges an expression that neither loads nor ends the rule.
func (t *tracer) test(table *nftables.Table, e expr.Any, register []byte) testResult {
	switch e := e.(type) {
	case *expr.Counter, *expr.Log, *expr.Target:
		return matches
	case *expr.Cmp:
		return compare(e, register)
	case *expr.Range:
		return inRange(e, register)
	case *expr.Lookup:
		return t.inSet(table, e, register)
	case *expr.Match:
		return t.packet.matchExtension(e)
	default:
		return mayMatch
	}
}

func (t *tracer) inSet(table *nftables.Table, lookup *expr.Lookup, value []byte) testResult {
	if value == nil {
		return mayMatch
	}
	set, err := t.nft.GetSetByName(table, lookup.SetName)
	if err != nil || set.Interval {
		return mayMatch
	}
	elements, err := t.nft.GetSetElements(set)
	if err != nil {
		return mayMatch
	}
	if len(elements) > 0 && len(elements[0].Key) != len(value) { // The key joins several values.
		return mayMatch
	}

	found := slices.ContainsFunc(elements, func(e nftables.SetElement) bool { return bytes.Equal(e.Key, value) })
	return matchesIf(found != lookup.Invert)
}

func compare(e *expr.Cmp, value []byte) testResult {
	if len(value) < len(e.Data) {
		return mayMatch
	}

	order := bytes.Compare(value[:len(e.Data)], e.Data)
	switch e.Op {
	case expr.CmpOpEq:
		return matchesIf(order == 0)
	case expr.CmpOpNeq:
		return matchesIf(order != 0)
	case expr.CmpOpLt:
		return matchesIf(order < 0)
	case expr.CmpOpLte:
		return matchesIf(order <= 0)
	case expr.CmpOpGt:
		return matchesIf(order > 0)
	case expr.CmpOpGte:
		return matchesIf(order >= 0)
	default:
		return mayMatch
	}
}

func inRange(e *expr.Range, value []byte) testResult {
	if value == nil {
		return mayMatch
	}
	inside := bytes.Compare(value, e.FromData) >= 0 && bytes.Compare(value, e.ToData) <= 0
	if e.Op == expr.CmpOpEq {
		return matchesIf(inside)
	}
	return matchesIf(!inside)
}

func bitwise(e *expr.Bitwise, value []byte) []byte {
	if len(value) < len(e.Mask) || len(e.Xor) != len(e.Mask) {
		return nil
	}
	result := make([]byte, len(e.Mask))
	for i := range result {
		result[i] = value[i]&e.Mask[i] ^ e.Xor[i]
	}
	return result
}
