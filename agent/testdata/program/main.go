// This program is compiled as a module of its own, which cannot import wgjoin's internal packages.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wgjoin/wgjoin/agent"
)

var (
	_ func(context.Context, agent.Input, agent.Sink) (agent.Node, error) = agent.Up
	_ func(context.Context, agent.Input, agent.Sink) (agent.Plan, error) = agent.DryRun
	_ func(context.Context, agent.Input, agent.Sink) error               = agent.Run
	_ func(context.Context, agent.Input, agent.Sink) error               = agent.Down
	_ func(context.Context, agent.Input) (agent.Health, error)           = agent.Status
	_ func(context.Context, agent.Input) (agent.Diagnosis, error)        = agent.Doctor
	_ func(agent.Input) agent.Validation                                 = agent.Validate

	_ = agent.Node{Name: "", ProviderID: "", InstanceID: "", Address: "", ExternalIP: "", Server: "", Hub: ""}
	_ = agent.Plan{Node: agent.Node{}, Changes: []string{}, InstallEnv: ""}
	_ = agent.Check{ID: "dns", Status: "ok", Detail: "", Cause: "", Remedy: ""}
	_ = agent.Diagnosis{Healthy: true, Checks: []agent.Check{}}
	_ = agent.Problems{{Field: "", Source: "", Message: ""}}
	_ = agent.Validation{Valid: true, Problems: agent.Problems{}, Warnings: []string{}}
	_ = agent.Error{Kind: "final", Code: "removed", What: "", Why: "", Fix: ""}
	_ = agent.Event{Kind: "bytes", Step: "k3s", Text: "", Took: time.Second, Fault: &agent.Error{}, Done: 1, Total: 2}
	_ = agent.Event{Notable: true}
	_ = agent.Health{Healthy: true, Problems: []*agent.Error{}, Agent: true, Node: &agent.Node{}, NodeReady: true}
)

func main() {
	ctx := context.Background()
	given := agent.Settings{}
	given.Set("node-label", "the program", "a=1", "b=2")
	in := agent.Input{Given: given, Config: "", InstallExec: "", Root: "", Stdin: &agent.Stdin{Reader: os.Stdin}}
	_, err := agent.Up(ctx, in, func(event agent.Event) { fmt.Println(event.Text) })
	var failure *agent.Error
	var problems agent.Problems
	fmt.Println(errors.As(err, &failure), errors.As(err, &problems))
	fmt.Println(errors.Is(err, agent.ErrBadSettings), errors.Is(err, agent.ErrRefused), errors.Is(err, agent.ErrNotYet))

	health, _ := agent.Status(ctx, in)
	tunnel := health.Tunnel
	join := health.LastJoin
	fmt.Println(tunnel.Interface, tunnel.Up, tunnel.Userspace, tunnel.Foreign, tunnel.MTU)
	fmt.Println(health.K3s, tunnel.PublicKey, tunnel.Endpoint, *tunnel.HandshakeAge)
	fmt.Println(join.Began.Unix(), join.Succeeded, join.Error.What, join.Steps[0].Name, join.Steps[0].Seconds)
	health.WriteText(os.Stdout)
}
