package disk

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

// ReadAhead has the kernel load a file into its cache. It is only a hint, so it reports nothing.
func ReadAhead(ctx context.Context, path string) {
	// The kernel cuts each request down to the device's read-ahead, which by default is at least one chunk.
	const chunk = 128 << 10
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return
	}

	for offset := int64(0); offset < info.Size(); offset += chunk {
		if ctx.Err() != nil {
			return
		}
		if err := unix.Fadvise(int(file.Fd()), offset, chunk, unix.FADV_WILLNEED); err != nil {
			return
		}
	}
}
