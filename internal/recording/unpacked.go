package recording

import "io"

// Scrapes pack to about a tenth. Deflate can reach a thousandth, and a sparse file in a tar any ratio.
const maxRatio, ratioFreeBytes = 500, 256 << 20

var errSwollen = refuse("it unpacks to more than %d times its size: if that is right, unpack it and give the folder", maxRatio)

// swelling sets what archives unpack to against what has been read of their files.
type swelling struct {
	packed, whole, content int64
	// swollen stays set, though more of a file may be read afterwards.
	swollen bool
}

// counter adds up what is read.
type counter struct {
	io.Reader
	bytes *int64
}

func (c *counter) Read(into []byte) (int, error) {
	n, err := c.Reader.Read(into)
	*c.bytes += int64(n)
	return n, err
}

// guard returns a reader that fails once its count is out of all proportion to the files.
func (s *swelling) guard(stream io.Reader, count *int64) io.Reader {
	return &unpacked{counter{stream, count}, s}
}

type unpacked struct {
	counter
	*swelling
}

func (u *unpacked) Read(into []byte) (int, error) {
	u.swollen = u.swollen || *u.bytes > ratioFreeBytes+maxRatio*u.packed
	if u.swollen {
		return 0, errSwollen
	}
	return u.counter.Read(into)
}
