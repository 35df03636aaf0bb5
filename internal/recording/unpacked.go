package recording

import "io"

// Scrapes pack to about a tenth. Deflate can reach a thousandth, and a sparse file in a tar any ratio.
const maxRatio, ratioFreeBytes = 500, 256 << 20

var errSwollen = refuse("it unpacks to more than %d times its size: if that is right, unpack it and give the folder", maxRatio)

// counter counts what is read of an archive's file.
type counter struct {
	io.Reader
	bytes int64
}

func (c *counter) Read(into []byte) (int, error) {
	n, err := c.Reader.Read(into)
	c.bytes += int64(n)
	return n, err
}

// unpacked fails once it has given out of all proportion to what has been read of the file.
type unpacked struct {
	counter
	file *counter
	// swollen stays set, though more of the file may be read afterwards.
	swollen bool
}

func (u *unpacked) Read(into []byte) (int, error) {
	u.swollen = u.swollen || u.bytes > ratioFreeBytes+maxRatio*u.file.bytes
	if u.swollen {
		return 0, errSwollen
	}
	return u.counter.Read(into)
}
