//go:build ruleguard

// Package rules holds the linter's rules for plain Go that no stock linter has. gocritic runs them in `make lint`.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

// A pattern has no wildcard for what follows an if, so each rule lists the ways in which a chain can go on.
const (
	thenElse       = ` else { $*_ }`
	thenIf         = ` else if $*_ { $*_ }`
	thenIfElse     = thenIf + thenElse
	thenIfIf       = thenIf + thenIf
	thenIfIfElse   = thenIfIf + thenElse
	withStatement  = `if $init; $_ { $*_ }`
	declaringOne   = `if $a := $_; $cond { $*_ }`
	declaringTwo   = `if $a, $b := $_; $cond { $*_ }`
	declaringApart = `if $_, $_ := $_, $_; $_ { $*_ }`
	returning      = `if $*_ { $*_; return $*_ }`
	continuing     = `if $*_ { $*_; continue }`
	breaking       = `if $*_ { $*_; break }`
)

func statementInAHeader(m dsl.Matcher) {
	m.Match(
		withStatement, withStatement+thenElse, withStatement+thenIf, withStatement+thenIfElse, withStatement+thenIfIf,
		withStatement+thenIfIfElse, `switch $init; { $*_ }`, `switch $init; $_ { $*_ }`,
	).
		Where(!m["init"].Text.Matches(`^[\w, ]+ :=`)).
		Report(`put this statement on its own line: a header only declares what its condition tests`)
}

func untestedDeclaration(m dsl.Matcher) {
	const advice = `put this declaration on its own line: a header only declares what its condition tests`
	m.Match(declaringOne, declaringOne+thenElse, declaringOne+thenIf, declaringOne+thenIfElse).
		Where(!m["cond"].Contains(`$a`)).
		Report(advice)
	m.Match(declaringTwo, declaringTwo+thenElse, declaringTwo+thenIf, declaringTwo+thenIfElse).
		Where(!m["cond"].Contains(`$a`) && !m["cond"].Contains(`$b`)).
		Report(advice)
	m.Match(declaringApart, declaringApart+thenElse, declaringApart+thenIf, declaringApart+thenIfElse).
		Report(advice)
}

// revive's rules for the same fault pass over a chain that goes on with "else if".
func elseAfterReturn(m dsl.Matcher) {
	m.Match(
		returning+thenElse, returning+thenIf, returning+thenIfElse, returning+thenIfIf, returning+thenIfIfElse,
		continuing+thenIf, continuing+thenIfElse, breaking+thenIf, breaking+thenIfElse,
	).
		Report(`the block before this else leaves, so drop the else and begin a new statement`)
}

func firstErrorOf(m dsl.Matcher) {
	m.Match(`cmp.Or($*_)`, `cmp.Or[$_]($*_)`).
		Where(m["$$"].Type.Implements(`error`)).
		Report(`check each error with an if: cmp.Or evaluates all of its arguments, whatever has failed`)
}

func mapAsAnIf(m dsl.Matcher) {
	m.Match(`map[bool]$_{$*_}[$_]`).Report(`write an if`)
}

func manyAssignmentsInALine(m dsl.Matcher) {
	m.Match(`$*_ = $_, $_, $_, $*_`, `$*_ := $_, $_, $_, $*_`).Report(`write one assignment a line`)
}

func causeAsText(m dsl.Matcher) {
	m.Match(`fault.Error{$*_, Why: $err.Error(), $*_}`, `$_.Why = $err.Error()`).
		Where(m["err"].Type.Implements(`error`) && !m.File().PkgPath.Matches(`/fault$`)).
		Report(`use fault.Wrap or Because, so that errors.Is finds the cause`)
}
