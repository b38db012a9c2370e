package disk

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// ReadAhead has the kernel load a file into its cache. It is only a hint, so it reports nothing.
func ReadAhead(ctx context.Context, path string) {
	// The kernel cuts each request down to the device's read-ahead, which is at least this by default.
	const chunk = 128 << 10
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	info, err := file.Stat()
	for at := int64(0); err == nil && at < info.Size() && ctx.Err() == nil; at += chunk {
		err = unix.Fadvise(int(file.Fd()), at, chunk, unix.FADV_WILLNEED)
	}
}
