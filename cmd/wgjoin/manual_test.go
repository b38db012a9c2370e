package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wgjoin/wgjoin/internal/settings"
)

var update = flag.Bool("update", false, "rewrite the generated files in docs/")

func assertGenerated(t *testing.T, path, want string) {
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, want, string(got), "run: go test ./cmd/wgjoin -run Manual -update")
}

func TestTheManualsManPageIsTheCommands(t *testing.T) {
	roff := func(text string) string {
		return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n\n", "\n.PP\n", "\n", "\n\\&").Replace(text)
	}
	root := newRoot()
	page := ".TH WGJOIN 1\n.SH NAME\nwgjoin \\- " + root.Short + "\n.SH COMMANDS\n"
	var describe func(*cobra.Command)
	describe = func(cmd *cobra.Command) {
		if cmd.HasSubCommands() && cmd.Name() != "completion" {
			for _, child := range cmd.Commands() {
				describe(child)
			}
			return
		}
		page += fmt.Sprintf(".SS %s\n%s.\n", roff(cmd.Parent().CommandPath()+" "+cmd.Use), roff(cmd.Short))
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			if f.DefValue != "" && f.DefValue != "[]" && f.DefValue != "false" {
				usage += " (default " + f.DefValue + ")"
			}
			page += fmt.Sprintf(".TP\n.B %s\n%s\n", roff(strings.TrimSpace("--"+f.Name+" "+value)), roff(usage))
		})
	}
	describe(root)
	assertGenerated(t, "../../docs/wgjoin.1", page+".SH EXIT STATUS\n0 if done; 1 if failed or unhealthy; 2 for bad usage or settings, with nothing changed.\n")
}

type schema struct {
	Schema      string            `json:"$schema,omitempty"`
	Ref         string            `json:"$ref,omitempty"`
	Description string            `json:"description,omitempty"`
	Type        []string          `json:"type,omitempty"`
	Examples    []string          `json:"examples,omitempty"`
	Items       *schema           `json:"items,omitempty"`
	Required    []string          `json:"required,omitempty"`
	Properties  map[string]schema `json:"properties,omitempty"`
	Additional  *bool             `json:"additionalProperties,omitempty"`
	AnyOf       []schema          `json:"anyOf,omitempty"`
	Definitions map[string]schema `json:"$defs,omitempty"`
}

func TestTheManualsSchemaIsTheSettings(t *testing.T) {
	all := schema{Type: []string{"object"}, Properties: map[string]schema{}, Additional: new(false)}
	for _, d := range settings.All() {
		s := schema{Description: strings.ReplaceAll(d.Help, "`", ""), Type: []string{"string", "number"}, Examples: d.Choices}
		switch d.Shape {
		case settings.Bool:
			s.Type = []string{"boolean"}
		case settings.List, settings.CommaList:
			s.Type, s.Items = []string{"array", "string"}, &schema{Type: []string{"string"}}
		case settings.Text:
		}
		if d.Name == settings.NodeLabel {
			s.Type = append(s.Type, "object")
		}
		if d.Default != "" {
			s.Description += " (default " + d.Default + ")"
		}
		all.Properties[string(d.Name)] = s
	}
	bare := schema{Ref: "#/$defs/settings"}
	data, err := json.MarshalIndent(schema{
		Schema:      "https://json-schema.org/draft/2020-12/schema",
		Description: "wgjoin's settings, at the top level or under wgjoin:. `wgjoin validate` checks their values too.",
		AnyOf:       []schema{bare, {Type: all.Type, Required: []string{"wgjoin"}, Properties: map[string]schema{"wgjoin": bare}}},
		Definitions: map[string]schema{"settings": all},
	}, "", "  ")
	require.NoError(t, err)
	assertGenerated(t, "../../docs/config.schema.json", string(data)+"\n")
}
