package k3sinstall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/wgjoin/wgjoin/internal/retry"
)

const (
	downloadAttempts = 4
	// stallTimeout limits silence, and not the whole download, so that a slow line still gets there.
	stallTimeout = 30 * time.Second
)

var (
	errNotFound = errors.New("not found")
	errStalled  = errors.New("no data for 30s")
)

// withRetries calls try a few times, unless what it wants is not there.
func withRetries(ctx context.Context, try func() error) error {
	attempts := 0
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: 5 * time.Second}
	return backoff.Until(ctx, func() (done bool, err error) {
		err = try()
		attempts++
		return err == nil || attempts == downloadAttempts || errors.Is(err, errNotFound), err
	})
}

// fetch calls use with the body at source and with its size, which is -1 if it is not known. It gives up if no data
// arrives for stallTimeout.
func fetch(ctx context.Context, client *http.Client, source *url.URL, use func(io.Reader, int64) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // The error of Do repeats the URL, which may be a signed one.
	}
	defer response.Body.Close()

	switch response.StatusCode {
	case http.StatusOK:
		body := watchedReader{reader: response.Body, onRead: func(int) { stall.Reset(stallTimeout) }}
		return use(body, response.ContentLength)
	case http.StatusNotFound:
		return errNotFound
	default:
		return fmt.Errorf("HTTP %d", response.StatusCode)
	}
}

// watchedReader tells onRead how many bytes each read has given.
type watchedReader struct {
	reader io.Reader
	onRead func(n int)
}

func (w watchedReader) Read(p []byte) (int, error) {
	n, err := w.reader.Read(p)
	w.onRead(n)
	return n, err
}
