package join

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/build"
	"github.com/wgjoin/wgjoin/internal/cloud"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/host"
	"github.com/wgjoin/wgjoin/internal/progress"
	"github.com/wgjoin/wgjoin/internal/protocol"
	"github.com/wgjoin/wgjoin/internal/secret"
	"github.com/wgjoin/wgjoin/internal/worker/sources"
	"github.com/wgjoin/wgjoin/internal/worker/spec"
	"github.com/wgjoin/wgjoin/internal/worker/state"
	"github.com/wgjoin/wgjoin/systemd"
)

// logLimit keeps a journal that hangs from holding the verdict up.
const logLimit = 3 * time.Second

// storyOf begins the story of an attempt on this instance.
func storyOf(instance cloud.Instance, began time.Time) protocol.JoinReport {
	return protocol.JoinReport{
		WGJoinVersion: build.Version(), InstanceType: instance.Type, Zone: instance.Zone,
		Began: began.UTC().Truncate(time.Millisecond),
	}
}

// failureReport ends a story.
func failureReport(story protocol.JoinReport, step progress.Step, name, instanceID string, err error) protocol.Report {
	failure := fault.From(err)
	story.Failure = &fault.Error{
		Code: failure.Code, What: fmt.Sprintf("%.200s", failure.What),
		Why: fmt.Sprintf("%.600s", failure.Why), Fix: fmt.Sprintf("%.300s", failure.Fix),
	}
	news := protocol.Report{Step: step, Error: story.Failure.What, Join: &story, Name: name, InstanceID: instanceID}
	if problems, ok := errors.AsType[fault.Problems](err); ok { // Its heading only counts them.
		news.Error = fmt.Sprintf("%.200s", problems[0])
	}
	if failure.Code == protocol.SlowDown { // That would hide the refusal which has caused it.
		news.Name = ""
	}
	return news
}

// k3sLog returns the end of what k3s has logged in this boot, without this machine's secrets or what looks like one.
func k3sLog(s spec.Spec) (lines []string) {
	ctx, cancel := context.WithTimeout(context.Background(), logLimit)
	defer cancel()
	out, _ := exec.CommandContext(ctx, "journalctl", "--boot", "--quiet", "--output=cat", // No journal, no lines.
		fmt.Sprint("--lines=", protocol.MaxLogLines), "--unit="+string(systemd.K3sAgent)).Output()
	token := s.Access.Token.Reveal()
	password := secret.New(token[strings.LastIndex(token, ":")+1:])
	for line := range strings.Lines(secret.Scrub(string(out), password, s.Machine.Agent.Password(), s.Invite.Text)) {
		lines = append(lines, fmt.Sprintf("%.*s", protocol.MaxLogLine, strings.TrimSpace(line)))
	}
	return lines[max(len(lines)-protocol.MaxLogLines, 0):]
}

// ReportUnsound tells the hub of settings that were refused, if they say where that is. The instance will be gone
// before anybody reads its console.
func ReportUnsound(ctx context.Context, root host.Root, err error) {
	unsound, ok := errors.AsType[*sources.Unsound](err)
	if !ok {
		return
	}
	node, _ := state.ReadNode(root)       // Whatever cannot be read is done without.
	saved, _ := state.ReadEnrolment(root) // The hub files the report under a lease if it knows the keys.
	if !saved.Keys.Whole() || node.InstanceID != unsound.Instance.ID {
		saved, node = state.Enrolment{Keys: protocol.NewKeys()}, state.Node{}
	}
	client := saved.At(unsound.Hubs, unsound.Fingerprints).Client(node, "")
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	story := storyOf(unsound.Instance, time.Now())
	news := failureReport(story, progress.Config, unsound.Name, unsound.Instance.ID, unsound.Problems)
	_, _ = protocol.ReportRoute.Post(ctx, client, news) // The service tries again with each attempt.
}
