package hubclient

import (
	"context"
	"time"

	"github.com/wgjoin/wgjoin/internal/protocol"
)

const (
	reportLimit = 5 * time.Second
	// maxReports has room for every step of an attempt and its verdict, so that a join never waits for a report.
	maxReports = 16
)

// reportQueue sends an attempt's reports in order. It closes the connection after the last one.
type reportQueue struct {
	queued chan protocol.Report
}

func startReports(conn connection) *reportQueue {
	q := &reportQueue{queued: make(chan protocol.Report, maxReports)}
	go q.send(conn)
	return q
}

func (q *reportQueue) add(news protocol.Report) { q.queued <- news }

func (q *reportQueue) close() { close(q.queued) }

func (q *reportQueue) send(conn connection) {
	defer conn.Close()

	reachable := true
	for news := range q.queued {
		isVerdict := news.Joined || news.Error != ""
		if !reachable && !isVerdict { // After a failure, only the verdict is worth another try.
			continue
		}
		// The verdict is sent after its attempt has ended, and so cannot have the attempt's context.
		ctx, cancel := context.WithTimeout(context.Background(), reportLimit)
		reachable = conn.Report(ctx, news) == nil
		cancel()
	}
}
