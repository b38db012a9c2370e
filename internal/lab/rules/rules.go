//go:build ruleguard

// Package rules holds the linter's rules for plain Go that no stock linter has. gocritic runs them in `make lint`.
package rules

import "github.com/quasilyte/go-ruleguard/dsl"

func statementInAHeader(m dsl.Matcher) {
	m.Match(
		`if $init; $_ { $*_ }`,
		`if $init; $_ { $*_ } else $_`,
		`switch $init; { $*_ }`,
		`switch $init; $_ { $*_ }`,
	).
		Where(!m["init"].Text.Matches(`^[\w, ]+ :=`)).
		Report(`put this statement on its own line: a header only declares what its condition tests`)
}

func untestedDeclaration(m dsl.Matcher) {
	const advice = `put this declaration on its own line: the condition does not test it`
	m.Match(`if $a := $_; $cond { $*_ }`, `if $a := $_; $cond { $*_ } else $_`).
		Where(!m["cond"].Contains(`$a`)).
		Report(advice)
	m.Match(`if $a, $b := $_; $cond { $*_ }`, `if $a, $b := $_; $cond { $*_ } else $_`).
		Where(!m["cond"].Contains(`$a`) && !m["cond"].Contains(`$b`)).
		Report(advice)
	m.Match(`if $_, $_ := $_, $_; $_ { $*_ }`, `if $_, $_ := $_, $_; $_ { $*_ } else $_`).
		Report(`put these declarations on their own lines`)
}

// revive's rules for the same fault pass over a chain that goes on with "else if".
func elseAfterReturn(m dsl.Matcher) {
	m.Match(
		`if $*_ { $*_; return $*_ } else $_`,
		`if $*_ { $*_; continue } else $_`,
		`if $*_ { $*_; break } else $_`,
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
