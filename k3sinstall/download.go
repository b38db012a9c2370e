package k3sinstall

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/wgjoin/wgjoin/internal/disk"
	"github.com/wgjoin/wgjoin/internal/fault"
	"github.com/wgjoin/wgjoin/internal/k3s"
	"github.com/wgjoin/wgjoin/internal/retry"
	"github.com/wgjoin/wgjoin/internal/textfile"
)

const (
	downloadAttempts = 4
	// stallTimeout limits silence, not the whole download, so a slow line still gets there.
	stallTimeout = 30 * time.Second
	maxAssetSize = 1 << 30
)

var (
	errChecksum = errors.New("its SHA-256 is not the one in the release's checksum file")
	errAbsent   = errors.New("not found")
	errStalled  = errors.New("no data for 30s")
)

// Download fetches k3s releases, through the proxy that the environment names.
type Download struct {
	// Mirror holds <version>/<asset>, as GitHub's releases/download does.
	Mirror *url.URL
	// Channels holds a redirect for each channel, which ends in that channel's version.
	Channels *url.URL
	// Dir, if set, is a folder that holds the assets of one release, and is read in the mirror's place.
	Dir string
	// Progress, if set, is told the bytes so far, and the total or -1.
	Progress func(done, total int64)
}

// Resolve returns the version that a channel points to.
func (d Download) Resolve(ctx context.Context, channel string) (version Version, err error) {
	source := d.Channels.JoinPath(channel)
	client := &http.Client{CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// The release's own page, where the redirects end, is not needed.
		version, _ = ParseVersion(path.Base(next.URL.Path))
		if version != (Version{}) || len(via) == 10 {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	err = attempt(ctx, func() error {
		err := fetch(ctx, client, source, func(io.Reader, int64) error { return errAbsent })
		if version != (Version{}) {
			return nil
		}
		return err
	})
	if err != nil {
		return Version{}, downloadFault("cannot find the version of k3s channel "+channel+" at "+source.Redacted(), err,
			"check k3s-channel and this machine's way to the internet, or set k3s-version")
	}
	return version, nil
}

// Install puts this architecture's binary at target, whole and verified or not at all.
func (d Download) Install(ctx context.Context, version Version, target string) error {
	return d.install(ctx, version, assetName(runtime.GOARCH), target, 0o755)
}

// InstallImages puts this architecture's airgap images in the folder dir, in the same way.
func (d Download) InstallImages(ctx context.Context, version Version, dir string) error {
	return d.install(ctx, version, k3s.AirgapArchive, filepath.Join(dir, k3s.AirgapArchive), 0o644)
}

func (d Download) install(ctx context.Context, version Version, asset, target string, mode fs.FileMode) error {
	// GitHub takes a plain +, but S3 and other mirrors read it as a space.
	client, release := http.DefaultClient, d.Mirror.JoinPath(strings.ReplaceAll(version.text, "+", "%2B"))
	if d.Dir != "" {
		dir, err := filepath.Abs(d.Dir)
		if err != nil {
			return err
		}
		files := http.NewFileTransport(http.Dir("/")) //nolint:gosec // It serves only this function.
		client, release = &http.Client{Transport: files}, &url.URL{Scheme: "file", Path: dir}
	}
	source := release
	err := attempt(ctx, func() error {
		var want string
		source = release.JoinPath("sha256sum-" + runtime.GOARCH + ".txt")
		err := fetch(ctx, client, source, func(body io.Reader, _ int64) error {
			sums, err := textfile.ReadAll(body)
			want = findChecksum(textfile.Clean(sums), asset)
			if want == "" && err == nil {
				return fmt.Errorf("a checksum for %s: %w", asset, errAbsent)
			}
			return err
		})
		if err != nil {
			return err
		}
		source = release.JoinPath(asset)
		return fetch(ctx, client, source, func(body io.Reader, size int64) error {
			return disk.Fill(target, mode, func(file io.Writer) error { return d.copyVerified(file, body, size, want) })
		})
	})
	if err != nil {
		return downloadFault("cannot download "+source.Redacted(), err,
			"check k3s-version, k3s-mirror, free disk space and this machine's way to the internet, "+
				"or put the file at "+target)
	}
	return nil
}

func (d Download) copyVerified(file io.Writer, body io.Reader, size int64, want string) error {
	hash := sha256.New()
	var done int64
	counted := watchedReader{io.LimitReader(body, maxAssetSize), func(n int) {
		done += int64(n)
		if d.Progress != nil {
			d.Progress(done, size)
		}
	}}
	if _, err := io.Copy(io.MultiWriter(file, hash), counted); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(hash.Sum(nil)), want) {
		return errChecksum
	}
	return nil
}

func assetName(arch string) string {
	if arch == "amd64" {
		return "k3s"
	}
	return "k3s-" + arch
}

func findChecksum(sums, asset string) string {
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == asset {
			return fields[0]
		}
	}
	return ""
}

func attempt(ctx context.Context, try func() error) error {
	left := downloadAttempts
	backoff := retry.Backoff{First: 250 * time.Millisecond, Max: 5 * time.Second}
	return backoff.Until(ctx, func() (bool, error) {
		err := try()
		left--
		return err == nil || left == 0 || errors.Is(err, errAbsent), err
	})
}

func downloadFault(what string, err error, fix string) error {
	failure := fault.Wrap(err, what, fix)
	if errors.Is(err, errAbsent) || errors.Is(err, errChecksum) {
		failure.Kind = fault.Final
	}
	return failure
}

// fetch calls use with the body at source and its size, or -1. It gives up if no data arrives for stallTimeout.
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
		return errors.Unwrap(err) // The URL that it wraps may be a signed one.
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return use(watchedReader{response.Body, func(int) { stall.Reset(stallTimeout) }}, response.ContentLength)
	case http.StatusNotFound:
		return errAbsent
	default:
		return fmt.Errorf("HTTP %d", response.StatusCode)
	}
}

type watchedReader struct {
	reader io.Reader
	saw    func(n int)
}

func (w watchedReader) Read(p []byte) (int, error) {
	n, err := w.reader.Read(p)
	w.saw(n)
	return n, err
}
