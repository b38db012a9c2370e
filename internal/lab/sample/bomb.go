package sample

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"hash/crc32"
)

// GzipBomb returns one valid gzip stream that unpacks to prefix and then size bytes of spaces. size must be a multiple
// of 64 KiB. Compressing that much would take many seconds under the race detector, so GzipBomb compresses one chunk of
// spaces and repeats the result.
func GzipBomb(prefix string, size int) string {
	const header = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
	const finalBlock = "\x03\x00"
	chunk := bytes.Repeat([]byte(" "), 64<<10)
	chunks := size / len(chunk)

	stream := append([]byte(header), deflateBlocks([]byte(prefix))...)
	stream = append(stream, bytes.Repeat(deflateBlocks(chunk), chunks)...)
	stream = append(stream, finalBlock...)

	checksum := crc32.ChecksumIEEE([]byte(prefix))
	for range chunks {
		checksum = crc32.Update(checksum, crc32.IEEETable, chunk)
	}
	stream = binary.LittleEndian.AppendUint32(stream, checksum)
	stream = binary.LittleEndian.AppendUint32(stream, uint32(len(prefix)+size))
	return string(stream)
}

// deflateBlocks compresses data into blocks that other blocks may precede and follow.
func deflateBlocks(data []byte) []byte {
	var blocks bytes.Buffer
	writer, _ := flate.NewWriter(&blocks, flate.DefaultCompression) // The level is valid.
	_, _ = writer.Write(data)                                       // A buffer takes every write.
	_ = writer.Flush()
	return blocks.Bytes()
}
