package agent_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/wgjoin/wgjoin/agent"
)

// noFiles keeps this machine's own config file out of the examples.
const noFiles = "/nonexistent"

func ExampleValidate() {
	given := agent.Settings{}
	given.Set("hub", "my program", "vps.example.com")
	given.Set("wg-mtu", "my program", "large")

	verdict := agent.Validate(agent.Input{Given: given, Root: noFiles})
	for _, problem := range verdict.Problems {
		fmt.Println(problem.Field)
	}
	// Output:
	// wg-mtu
	// hub-fingerprint
}

func ExampleDryRun() {
	given := agent.Settings{}
	given.Set("cloud", "my program", "none")
	given.Set("server", "my program", "10.207.0.1")

	plan, err := agent.DryRun(context.Background(), agent.Input{Given: given, Root: noFiles},
		func(event agent.Event) { fmt.Println(event.Text) })

	var problems agent.Problems
	switch {
	case err == nil:
		fmt.Println(plan.Changes)
	case errors.Is(err, agent.ErrNotYet):
		fmt.Println("try again later:", err)
	case errors.Is(err, agent.ErrBadSettings) && errors.As(err, &problems):
		fmt.Println(problems[0])
	default:
		fmt.Println(err)
	}
	// Output: server (my program): must be https://host:port and no more, such as https://10.207.0.1:6443
}
